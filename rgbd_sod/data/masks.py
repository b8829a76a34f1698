"""Masks as labelling tools save them, and saved saliency maps."""

import numpy as np
from PIL import Image

from .alignment import align, upright
from .decode import Decoded, Source, decode
from .pixels import is_grey, split_alpha, to_8bit

FOREGROUND_ABOVE = 128
# Grey masks that go no higher than this hold label numbers, not brightness.
LARGEST_LABEL = 32


def read_mask(source: Source, photo: Decoded | None = None) -> np.ndarray:
    """Return a boolean H,W mask at its own size, facing the way that `photo` does."""
    mask = decode(source, "mask")
    pixels = align(mask, photo, stretch=True) if photo else upright(mask.pixels, mask.orientation)
    if pixels.dtype.kind == "f":
        pixels = to_8bit(pixels, mask.name)
    colour, alpha = split_alpha(pixels)
    if alpha is not None and _is_cutout(colour, alpha):
        return alpha > alpha.max() / 2
    return _foreground(colour) if alpha is None else _foreground(colour) & (alpha > 0)


def _is_cutout(colour: np.ndarray, alpha: np.ndarray) -> bool:
    """Whether the alpha channel holds the shape. It doesn't if it only frames a grey picture."""
    if alpha.min() == alpha.max():
        return False
    opaque = alpha > 0
    framed = opaque.sum() == opaque.any(0).sum() * opaque.any(1).sum() and alpha[opaque].min() == alpha.max()
    inside = colour[opaque]
    return not (framed and inside.min() == 0 < inside.max() and (colour.ndim == 2 or is_grey(inside[None])))


def _foreground(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 3:
        if not is_grey(pixels) or np.ptp(pixels, axis=2).max() > 48:
            # Label colours are as dark as (64, 0, 0), so brightness can't be the test.
            return pixels.max(axis=2) > min(48 * (257 if pixels.max() > 255 else 1), pixels.max() / 2)
        pixels = pixels[..., 1]
    peak = int(pixels.max())
    if peak <= LARGEST_LABEL:
        return pixels > 0
    return pixels > (FOREGROUND_ABOVE if FOREGROUND_ABOVE < peak <= 255 else peak // 2)


def read_map(source: Source) -> np.ndarray:
    """Return a saved saliency map as uint8 H,W."""
    saved = decode(source, "map")
    pixels, alpha = split_alpha(to_8bit(upright(saved.pixels, saved.orientation), saved.name))
    if alpha is not None and _is_cutout(pixels, alpha):
        return np.ascontiguousarray(alpha)
    if pixels.ndim == 2:
        return pixels
    if not is_grey(pixels):
        raise ValueError(f"{saved.name}: a colour picture, not a grey saliency map")
    return np.asarray(Image.fromarray(pixels).convert("L"))


def resize_map(grey: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize a uint8 or float32 map to H,W."""
    if grey.shape == shape:
        return grey
    return np.asarray(Image.fromarray(grey).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def to_grey(saliency: np.ndarray) -> np.ndarray:
    """Round probabilities to the 8 bits that maps are saved and scored in."""
    return np.rint(saliency * 255).astype(np.uint8)
