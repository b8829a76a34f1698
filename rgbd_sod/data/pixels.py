"""Pixel arrays: their limits, layout, channels and scale."""

import numpy as np

MAX_PIXELS = 80_000_000
_CHANNEL_COUNTS = (1, 2, 3, 4)


class TooLarge(Exception):
    """A header declares more than `MAX_PIXELS`."""


def as_image_array(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"{name}: expected a path, an image or an array of numbers, got {pixels.dtype}")
    shape = pixels.shape
    if pixels.ndim == 4 and shape[0] == 1:
        pixels = pixels[0]
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNEL_COUNTS:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim not in (2, 3) or not pixels.size or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise ValueError(f"{name}: expected one image, shaped H,W or H,W,C or C,H,W, got {shape}")
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise ValueError(f"{name}: {shape} is larger than the limit of {MAX_PIXELS:,} pixels")
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the grey (H,W) or colour (H,W,3) part, and the alpha channel if there is one."""
    if pixels.shape[2:] == (2,):
        return pixels[..., 0], pixels[..., 1]
    if pixels.shape[2:] == (4,):
        return pixels[..., :3], pixels[..., 3]
    return pixels, None


def is_grey(colour: np.ndarray) -> bool:
    """Whether three channels are equal, give or take what lossy compression adds."""
    step = max(1, min(colour.shape[:2]) // 128)
    sample = np.nan_to_num(colour[::step, ::step].astype(np.float64), posinf=0, neginf=0)
    return bool(np.ptp(sample, axis=2).mean() <= 0.008 * np.abs(sample).max())


def to_8bit(pixels: np.ndarray, name: str) -> np.ndarray:
    """Convert brightness in [0, 1], [0, 255] or 16 bits to uint8."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype == bool:
        return (pixels != 0).astype(np.uint8) * 255
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{name}: contains NaN or infinity")
    floats = pixels.dtype.kind == "f"
    # Floats may overshoot their range a little, as they do after a bicubic resize.
    scales, slack = ((1, 255), 0.25) if floats else ((255, 65535), 0)
    for scale in scales:
        if low >= -slack * min(scale, high) and high <= (1 + slack) * scale:
            return np.rint(pixels.astype(np.float32) * (255 / scale)).clip(0, 255).astype(np.uint8)
    raise ValueError(
        f"{name}: values run from {low:g} to {high:g}; expected 0 to 1, 0 to 255 or 16-bit integers, "
        "with no mean subtracted"
    )
