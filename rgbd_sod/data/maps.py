"""Check a saliency map that a user passes in, and find the regions in it."""

from typing import Any

import numpy as np
from scipy import ndimage

from .decode import decode

# A region under this share of the picture is a speck. So is one under this share of the largest region,
# up to a limit above which it is an object in its own right.
SPECK_OF_PICTURE, SPECK_OF_LARGEST, NEVER_A_SPECK = 2e-4, 0.02, 1.5e-3


def as_probabilities(saliency: Any) -> np.ndarray:
    """Return float32 H,W in [0, 1], from probabilities, a boolean mask or an 8-bit map."""
    decoded = decode(saliency, "map")
    pixels = decoded.pixels
    if pixels.ndim != 2:
        raise ValueError(f"{decoded.name}: expected one value for each pixel, got the shape {pixels.shape}")
    if pixels.dtype == np.uint8 and pixels.max() > 1:
        return pixels / np.float32(255)
    if not (pixels.min() >= -1e-3 and pixels.max() <= 1.001):
        raise ValueError(f"{decoded.name}: probabilities must lie in [0, 1]; apply a sigmoid to logits first")
    return pixels.astype(np.float32, copy=False)


def bounding_window(mask: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    """The box around a mask that isn't empty."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    return slice(max(rows[0] - margin, 0), rows[-1] + margin + 1), slice(
        max(columns[0] - margin, 0), columns[-1] + margin + 1
    )


def regions(mask: np.ndarray, min_area: float | None = None) -> list[tuple[tuple[slice, slice], np.ndarray]]:
    """Return each connected region's box and its mask within that box, largest first and without the specks."""
    if not mask.any():
        return []
    rows, columns = window = bounding_window(mask)
    labels, count = ndimage.label(mask[window], np.ones((3, 3)))
    if count == 1:
        found = [(window, mask[window])]
    else:
        found = [
            (
                (
                    slice(rows.start + y.start, rows.start + y.stop),
                    slice(columns.start + x.start, columns.start + x.stop),
                ),
                labels[y, x] == number,
            )
            for number, (y, x) in enumerate(ndimage.find_objects(labels), 1)
        ]
    areas = [np.count_nonzero(inside) for _, inside in found]
    if min_area is None:
        min_area = np.clip(SPECK_OF_LARGEST * max(areas), SPECK_OF_PICTURE * mask.size, NEVER_A_SPECK * mask.size)
    return [found[index] for index in np.argsort(np.negative(areas), kind="stable") if areas[index] >= min_area]
