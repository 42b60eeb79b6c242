"""Images of any size through a network of one fixed shape, with no seams."""
import math

import numpy as np

from models.common.model import Infer

_CORE_UNIT = 128


def core_side(reach: int) -> int:
    """The side of the part of a tile that is kept. It grows with the margin, which is work thrown away."""
    return _CORE_UNIT * math.ceil(2 * reach / _CORE_UNIT)


def tile_side(reach: int) -> int:
    return core_side(reach) + 2 * reach


def restore(image: np.ndarray, infer: Infer, reach: int) -> np.ndarray:
    """Restores a uint8 image [height, width] with a network that looks `reach` pixels in each direction.

    Each tile has a margin of that width, so the result is what one pass over the whole mirrored image would give.
    """
    height, width = image.shape
    core, side = core_side(reach), tile_side(reach)
    padded = np.pad(image, [(reach, reach + -length % core) for length in image.shape], "symmetric")
    rows = []
    for top in range(0, height, core):
        tiles = np.stack([padded[top:top + side, left:left + side] for left in range(0, width, core)])
        cores = infer(tiles[..., np.newaxis])[:, reach:-reach, reach:-reach, 0]
        rows.append(np.hstack(cores).round().clip(0, 255).astype(np.uint8))
    return np.vstack(rows)[:height, :width]
