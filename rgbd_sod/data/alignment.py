"""Turn a photo upright, and its depth map and mask with it."""

import numpy as np

from .decode import Decoded


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Apply an EXIF orientation, as a view."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one shape is the other resized, allowing 1% and a pixel of rounding."""
    tolerance = 0.01 + 1 / min(*first[:2], *second[:2])
    return bool(abs(np.log(first[0] * second[1] / (first[1] * second[0]))) <= tolerance)


def align(companion: Decoded, photo: Decoded, *, stretch: bool) -> np.ndarray:
    """Return the pixels of a depth map or mask, facing the way that the upright photo does."""
    target = upright(photo.pixels, photo.orientation).shape[:2]
    pixels = upright(companion.pixels, companion.orientation)
    if photo.orientation not in (None, 1) and companion.orientation in (None, 1):
        quarter_turn = not same_aspect(target, photo.pixels.shape)
        if quarter_turn and (pixels.shape[0] > pixels.shape[1]) != (target[0] > target[1]):
            pixels = upright(pixels, photo.orientation)
        elif not quarter_turn and companion.orientation is None:
            raise ValueError(
                f"{companion.name}: {photo.name} has an EXIF orientation tag and this has none, and its "
                "shape can't tell whether it turns with the photo. Save both upright, or tag both"
            )
    if same_aspect(pixels.shape, target):
        return pixels
    sizes = f"{companion.name} is {pixels.shape[1]}x{pixels.shape[0]} but {photo.name} is {target[1]}x{target[0]}"
    if same_aspect(pixels.shape, target[::-1]):
        raise ValueError(
            f"{sizes}: one is portrait and the other landscape, and which way it turns is unknown. "
            "Rotate it to match the photo"
        )
    if not stretch:
        raise ValueError(
            f"{sizes}: the shapes differ, so it is not aligned to the colour camera. Align it or, if both "
            "show the same view, pass stretch_depth=True (--stretch-depth)"
        )
    return pixels
