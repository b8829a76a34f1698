"""Depth as sensors and data sets save it, turned into what the models were trained on."""

import numpy as np
from PIL import Image
from scipy import ndimage

from .decode import is_grey, split_alpha

ROBUST_ENDS = (0.01, 0.99)
SATURATED = 65535
# Ten metres in millimetres, once the low byte is lost.
CRUSHED_CEILING = 40


def single_channel(pixels: np.ndarray, name: str) -> np.ndarray:
    """Return H,W depth, refusing pictures that only resemble it."""
    pixels, _ = split_alpha(pixels)
    if pixels.ndim == 3:
        if is_grey(pixels):
            pixels = pixels[..., 1]
        elif pixels.dtype.kind == "f":
            raise ValueError(
                f"{name}: three different values for each pixel, like a point cloud or a colour picture. "
                "Pass one depth for each pixel (a point cloud's Z coordinate)"
            )
        else:
            raise ValueError(
                f"{name}: a colour picture, not depth. Pass the raw depth, not a colour-mapped view of it; "
                "if this is the photo, the arguments are swapped"
            )
    if pixels.dtype == np.uint8 and _is_crushed(pixels):
        raise ValueError(
            f"{name}: only a few grey levels near 0, like 16-bit depth crushed to 8-bit. "
            "Read and save it as 16-bit (in OpenCV, with cv2.IMREAD_UNCHANGED)"
        )
    return pixels


def _is_crushed(depth: np.ndarray) -> bool:
    if ((depth > CRUSHED_CEILING) & (depth < 255)).any():
        return False
    levels = np.unique(depth)
    # 255 may be a crushed hole; with few other levels it is more likely a drawn map.
    return len(levels) > (3 if levels[-1] == 255 else 1)


def scale_depth(depth: np.ndarray, size: int) -> np.ndarray | None:
    """Return float32 size,size depth in [0, 1] without holes, or None if it is all holes."""
    if depth.dtype == np.uint8:
        return _resize(depth, size).astype(np.float32) / 255
    if depth.dtype == bool or (depth.dtype.kind == "f" and _is_unit_range(depth)):
        depth = depth.astype(np.float32)
        return _resize(fill_holes(depth, ~np.isfinite(depth)), size).clip(0, 1)

    # Sampling, unlike averaging, can't smear holes or stray readings, and it makes the rest cheap.
    sampled = _sample(depth, size)
    holes = find_holes(sampled)
    if holes.mean() > 0.9:  # so sparse that sampling would lose most readings
        holes = find_holes(depth)
        if holes.all():
            return None
        sampled = _sample(fill_holes(depth, holes), size)
    else:
        sampled = fill_holes(sampled, holes)
    return _resize(_stretch(sampled.astype(np.float32)), size).clip(0, 1)


def _is_unit_range(depth: np.ndarray) -> bool:
    if (depth[::8, ::8] > 1).any() and not np.isinf(depth).any():
        return False
    finite = depth[np.isfinite(depth)]
    return bool(finite.size and finite.max() == 1 and finite.min() >= 0)


def find_holes(depth: np.ndarray) -> np.ndarray:
    """Mark the pixels of a measurement that hold no reading."""
    holes = (depth == 0) | (depth == np.int32(SATURATED)) | ~np.isfinite(depth)
    if depth.dtype.kind != "u":
        negative = (depth < 0) & ~holes
        # One negative value is a "no reading" code such as -1. Many are an axis that points backwards.
        if negative.any() and np.ptp(depth[negative]) == 0:
            holes |= negative
    return holes


def fill_holes(depth: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Give each hole the nearest reading."""
    if not holes.any():
        return depth
    rows, columns = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    return depth.take(rows * depth.shape[1] + columns)


def _sample(depth: np.ndarray, size: int) -> np.ndarray:
    for axis, length in enumerate(depth.shape):
        if length > size:
            depth = depth.take((2 * np.arange(size) + 1) * length // (2 * size), axis=axis)
    return depth


def _stretch(depth: np.ndarray) -> np.ndarray:
    ordered = np.sort(depth, axis=None)
    low, high = (ordered[round(share * (len(ordered) - 1))] for share in ROBUST_ENDS)
    if high == low:
        return np.zeros_like(depth)
    return ((depth - low) / (high - low)).clip(0, 1)


def _resize(depth: np.ndarray, size: int) -> np.ndarray:
    if depth.shape == (size, size):
        return depth
    return np.asarray(Image.fromarray(depth).resize((size, size), Image.Resampling.BILINEAR))
