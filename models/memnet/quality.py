"""PSNR and SSIM of 8-bit grey images [height, width]."""
import numpy as np

_PEAK = 255.0
_PSNR_OF_EQUALS = 100.0  # JSON has no infinity.
_SSIM_RADIUS = 5
_SSIM_SIGMA = 1.5


def psnr(image: np.ndarray, truth: np.ndarray) -> float:
    error = np.mean(np.square(image.astype(float) - truth))
    return float(10 * np.log10(_PEAK**2 / error)) if error else _PSNR_OF_EQUALS


def ssim(image: np.ndarray, truth: np.ndarray) -> float:
    """As in Wang et al. 2004, which restoration papers use: an 11x11 Gaussian window, wherever it fits."""
    x, y = image.astype(float), truth.astype(float)
    mean_x, mean_y = _local_mean(x), _local_mean(y)
    variances = _local_mean(x * x + y * y) - mean_x**2 - mean_y**2
    covariance = _local_mean(x * y) - mean_x * mean_y
    c1, c2 = (0.01 * _PEAK)**2, (0.03 * _PEAK)**2
    luminance = (2 * mean_x * mean_y + c1) / (mean_x**2 + mean_y**2 + c1)
    return float(np.mean(luminance * (2 * covariance + c2) / (variances + c2)))


def _local_mean(values: np.ndarray) -> np.ndarray:
    for _ in range(2):
        radius = min(_SSIM_RADIUS, (len(values) - 1) // 2)
        weights = np.exp(-np.square(np.arange(-radius, radius + 1) / _SSIM_SIGMA) / 2)
        length = len(values) - 2 * radius
        values = sum(weight * values[shift:shift + length] for shift, weight in enumerate(weights / weights.sum())).T
    return values
