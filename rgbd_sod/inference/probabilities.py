"""From a model's logits to probabilities at the photo's size."""

import numpy as np

from ..data.pair import Pair

# Rows are finished in strips that stay in cache.
_STRIP_PIXELS = 2**16


def _neighbours(before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
    """For a bilinear resize: each new pixel's first source, and how far it lies towards the next."""
    places = ((np.arange(after) + 0.5) * (before / after) - 0.5).clip(0, before - 1)
    first = places.astype(np.intp)
    return first, (places - first).astype(np.float32)


def probabilities(logits: np.ndarray, pair: Pair) -> np.ndarray:
    """Resize S,S logits before the sigmoid, which keeps edges sharp."""
    if not np.isfinite(logits).all():
        raise ValueError(
            f"the model gave NaN or infinity for {pair.stored_photo.name}. "
            "Its weights have diverged or, in 16 bits, it overflowed: try precision='fp32' (--precision fp32)"
        )
    height, width = pair.photo.shape[:2]
    (columns, across), (rows, down) = _neighbours(logits.shape[1], width), _neighbours(len(logits), height)
    negated = np.negative(logits, dtype=np.float32)
    wide = negated.take(columns, 1) + across * np.diff(negated, axis=1, append=np.float32(0)).take(columns, 1)
    steps, result = np.diff(wide, axis=0, append=np.float32(0)), np.empty((height, width), np.float32)
    count = max(1, _STRIP_PIXELS // width)
    with np.errstate(over="ignore", under="ignore"):
        for start in range(0, height, count):
            part = slice(start, start + count)
            strip = np.multiply(steps[rows[part]], down[part, None], out=result[part])
            strip += wide[rows[part]]
            np.exp(strip, out=strip)
            strip += 1
            np.divide(1, strip, out=strip)
    return result
