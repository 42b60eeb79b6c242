"""Image files as Pillow identifies them, brought into the two forms that TensorFlow decodes right."""
import io
import os
import warnings
from typing import Any, BinaryIO

import numpy as np

from datasets.files import BadInput

MEGAPIXEL_LIMIT = 80

# Pillow knows more, but tells those by weak signs, or hands them to another program.
_FORMATS = {"JPEG", "MPO", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "TGA", "PCX"}
# A file with such a suffix is meant as an image. If it cannot be read, it is named as skipped.
_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm",
             ".pbm", ".pnm", ".jp2", ".tga", ".pcx", ".heic", ".heif", ".avif", ".jxl", ".dcm"}
_ORIENTATION = 274  # The EXIF tag.
_NEARLY_WHITE = 224


class Unreadable(Exception):
    """One sample cannot be used. The message says why."""


def is_image(path: str) -> bool:
    """Tells an image by its suffix or, failing that, by its content."""
    _pillow()
    if os.path.splitext(path)[1].lower() in _SUFFIXES:
        return True
    try:
        with open(path, "rb") as file:
            _opened(file)
    except Unreadable:
        return False
    return True


def is_plain_jpeg(encoded: bytes) -> bool:
    """Tells a whole, upright, grey or RGB JPEG. TensorFlow can decode just a crop of it, which is much faster."""
    if not (encoded.startswith(b"\xff\xd8\xff") and encoded.endswith(b"\xff\xd9")):
        return False
    try:
        image = _opened(io.BytesIO(encoded))
        return (image.mode in ("L", "RGB") and _is_within_limit(image)
                and image.getexif().get(_ORIENTATION, 1) == 1)
    except Exception:  # `as_bmp` will say what is wrong.
        return False


def as_bmp(encoded: bytes) -> bytes:
    """Returns the image as a viewer shows it, in an uncompressed 24-bit BMP. Of an animation, the first frame."""
    image = _opened(io.BytesIO(encoded))
    if not _is_within_limit(image):
        raise Unreadable(f"its {image.width}x{image.height} pixels are over the limit of {MEGAPIXEL_LIMIT} million")
    try:
        image.load()
        upright = image if image.format == "TIFF" else _pillow().ImageOps.exif_transpose(image)  # TIFF turns itself.
        stream = io.BytesIO()
        _opaque(_in_8_bits(upright)).save(stream, "BMP")
    except Exception as error:  # Pillow's decoders raise errors of many types.
        raise Unreadable(str(error)) from None
    return stream.getvalue()


def _pillow() -> Any:
    """Imports Pillow on first use, since LeNet trains without it."""
    try:
        import PIL.Image
        import PIL.ImageOps
    except ImportError:
        raise BadInput("reading images needs Pillow. Run `pip install Pillow`; for a ModelArts job, list it in "
                       "pip-requirements.txt.") from None
    return PIL


def _opened(file: BinaryIO) -> Any:
    """Returns the image with only its header read."""
    module = _pillow().Image
    try:
        image = module.open(file)
    except module.DecompressionBombError:
        raise Unreadable(f"it is over the limit of {MEGAPIXEL_LIMIT} million pixels") from None
    except Exception:
        raise Unreadable("it is damaged, or not in a format that is read") from None
    if image.format not in _FORMATS:
        raise Unreadable(f"the format {image.format} is not read")
    return image


def _is_within_limit(image: Any) -> bool:
    return bool(image.width * image.height <= MEGAPIXEL_LIMIT * 10**6)


def _in_8_bits(image: Any) -> Any:
    """Scales deep grey, which Pillow would clip. Sensors store 12 bits in files of 16, and floats often end at 1."""
    if image.mode[0] not in "IF":
        return image
    pixels = np.asarray(image, np.float32)
    peaks = [peak for peak in (1 if image.mode == "F" else 255, 255, 4095, 65535) if pixels.max() <= peak]
    if not peaks or pixels.min() < 0:
        raise Unreadable("its values are not between 0 and 65,535")
    return _pillow().Image.fromarray(np.rint(pixels * (255 / peaks[0])).astype(np.uint8))


def _opaque(image: Any) -> Any:
    """Lays a transparent image on white, or on black if nothing would show on white."""
    if image.mode not in ("RGBA", "LA", "PA") and "transparency" not in image.info:
        return image.convert("RGB")
    module, layer = _pillow().Image, image.convert("RGBA")

    def on(colour: str) -> Any:
        return module.alpha_composite(module.new("RGBA", image.size, colour), layer).convert("RGB")

    shown = on("white")
    return shown if np.min(shown.getextrema()) < _NEARLY_WHITE else on("black")


warnings.filterwarnings("ignore", module=r"PIL\.")  # Of odd EXIF data and large images, which are dealt with here.
