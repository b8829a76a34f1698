"""Depth as sensors and data sets save it, turned into what the models were trained on."""

import numpy as np
from PIL import Image

from .holes import SATURATED, beyond_range, far_is_high, fill_holes, find_holes
from .pixels import is_grey, split_alpha

ROBUST_ENDS = (0.01, 0.99)
# Ten metres in millimetres, once the low byte is lost. Low disparity has more levels than a handful.
CRUSHED_CEILING, CRUSHED_LEVELS = 40, 10
# The share of [0, 1] that the readings keep when something lies beyond range.
READINGS_SHARE = 0.6
_UNPACK = "If the channels are the bytes of one number, unpack them and pass the array"


def single_channel(pixels: np.ndarray, name: str) -> np.ndarray:
    """Return H,W depth, refusing pictures that only resemble it."""
    pixels, alpha = split_alpha(pixels)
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
                f"{name}: a colour picture or packed bytes, not depth. Pass the raw depth, not a colour-mapped view "
                f"of it. {_UNPACK}. If this is the photo, the arguments are swapped"
            )
    if alpha is not None and alpha.dtype == np.uint8 and ((alpha > 0) & (alpha < 255)).mean() > 0.25:
        raise ValueError(f"{name}: its alpha channel holds data, so it may be packed bytes. {_UNPACK}")
    if pixels.dtype == np.uint8 and _is_crushed(pixels):
        raise ValueError(
            f"{name}: only a few grey levels near 0, like 16-bit depth crushed to 8-bit. "
            "Read and save it as 16-bit (in OpenCV, with cv2.IMREAD_UNCHANGED)"
        )
    if pixels.dtype.kind in "ui" and pixels.itemsize > 1:
        _refuse_wrapped(pixels, name)
    return pixels


def _is_crushed(depth: np.ndarray) -> bool:
    if ((depth > CRUSHED_CEILING) & (depth < 255)).any():
        return False
    levels = np.unique(depth)
    # 255 may be a crushed hole; with few other levels it is more likely a drawn map.
    return (3 if levels[-1] == 255 else 1) < len(levels) <= CRUSHED_LEVELS


def _refuse_wrapped(depth: np.ndarray, name: str) -> None:
    """Refuse 16-bit depth whose largest steps vanish once its bits are turned back."""
    rows = depth[:: max(1, len(depth) // 120)]
    if not 2**15 <= int(rows.max()) <= SATURATED:
        return
    pairs = np.concatenate([[rows[:, 1:].ravel(), rows[:, :-1].ravel()], [rows[1:].ravel(), rows[:-1].ravel()]], 1)
    pairs = pairs.astype(np.int32)
    steps = pairs[:, (np.abs(pairs[0] - pairs[1]) > 2**15) & (pairs.min(0) > 0) & (pairs.max(0) < SATURATED)]
    if len(np.unique(steps)) < 6:
        return
    for bits, cause, remedy in (
        (8, "its bytes are in the wrong order, as in raw NYU files", "depth.byteswap()"),
        (3, "its bits are rotated, as in SUN RGB-D", "depth >> 3 | depth << 13"),
    ):
        turned, everywhere = ((values >> bits | values << (16 - bits)) & SATURATED for values in (steps, pairs[0]))
        if (np.abs(turned[0] - turned[1]) < 0.02 * np.ptp(everywhere[everywhere > 0])).mean() > 0.25:
            raise ValueError(f"{name}: its values wrap round: {cause}. Read it as uint16 and pass {remedy}")


def is_scaled(depth: np.ndarray) -> bool:
    """Whether this is a picture of depth, 8-bit or running up to exactly 1, and not a measurement."""
    if depth.dtype.kind != "f":
        return depth.dtype in (np.uint8, bool)
    if (depth[::8, ::8] > 1).any() and not np.isinf(depth).any():
        return False
    finite = depth[np.isfinite(depth)]
    return bool(finite.size and finite.max() == 1 and finite.min() >= 0)


def scale_depth(depth: np.ndarray, size: int) -> np.ndarray | None:
    """Return float32 size,size depth in [0, 1] without holes, or None if it is all holes."""
    if depth.dtype == np.uint8:
        return _resize(depth, size).astype(np.float32) / 255
    if is_scaled(depth):
        depth = depth.astype(np.float32)
        holes = ~np.isfinite(depth)
        if beyond_range(depth, holes) is None:
            return _resize(fill_holes(depth, holes), size).clip(0, 1)

    # Sampling, unlike averaging, can't smear holes or stray readings, and it makes the rest cheap.
    sampled = sample(depth, (min(size, depth.shape[0]), min(size, depth.shape[1])))
    holes = find_holes(sampled)
    if (beyond := beyond_range(sampled, holes)) is not None:
        near = READINGS_SHARE * _stretch(fill_holes(sampled, holes).astype(np.float32), ~beyond)
        scaled = np.where(beyond, 1, near) if far_is_high(sampled, holes, beyond) else ~beyond * (near + 1 - near.max())
    elif holes.mean() > 0.9:  # so sparse that sampling would lose most readings
        holes = find_holes(depth)
        if holes.all():
            return None
        scaled = _stretch(sample(fill_holes(depth, holes), sampled.shape).astype(np.float32))
    else:
        scaled = _stretch(fill_holes(sampled, holes).astype(np.float32))
    return _resize(scaled.astype(np.float32, copy=False), size).clip(0, 1)


def sample(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize to H,W by taking the nearest pixel."""
    for axis, length in enumerate(shape):
        if length != plane.shape[axis]:
            plane = plane.take((2 * np.arange(length) + 1) * plane.shape[axis] // (2 * length), axis=axis)
    return plane


def _stretch(depth: np.ndarray, within: np.ndarray | None = None) -> np.ndarray:
    ordered = np.sort(depth if within is None else depth[within], axis=None)
    low, high = (ordered[round(share * (len(ordered) - 1))] for share in ROBUST_ENDS)
    if high == low:  # one small thing on a flat surface, or nothing at all
        low, high = ordered[0], ordered[-1]
    if high == low:
        return np.zeros_like(depth)
    return ((depth - low) / (high - low)).clip(0, 1)


def _resize(depth: np.ndarray, size: int) -> np.ndarray:
    if depth.shape == (size, size):
        return depth
    return np.asarray(Image.fromarray(depth).resize((size, size), Image.Resampling.BILINEAR))
