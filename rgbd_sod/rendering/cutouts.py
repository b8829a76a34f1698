"""Cut an object out of its photo, at full resolution.

A model sees a photo at a few hundred pixels, so its outline is only roughly placed. The colours on either
side of the outline are estimated on a grid of cells; then, in the cells along it alone, each pixel's opacity is
read from its own colour, and the background's share of that colour is removed.
"""

from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from ..data.alignment import same_aspect
from ..data.decode import Source
from ..data.maps import as_probabilities, bounding_window, regions
from ..data.masks import resize_map
from ..data.pair import Pair, read_pair

# Cells along the longer side, and how many of them the outline may move by.
GRID, REACH = 448, 3
# Probabilities outside these are taken as certain.
SURE_OUT, SURE_IN = 0.2, 0.8
_PIXELS_AT_ONCE = 2**15


def cutout(image: Source, saliency: Any, *, channel_order: str = "rgb") -> Image.Image:
    """Return the upright photo as RGBA, with all but the salient objects transparent and colourless.

    Args:
        image: The photo: a path, a Pillow image, an array or a tensor. Its colour profile and transparency are kept.
        saliency: H,W probabilities, as from `predict`, at any resolution with the photo's shape.
        channel_order: "bgr" for an array from OpenCV.
    """
    return cut_out_pair(read_pair(image, channel_order=channel_order), as_probabilities(saliency))


def cut_out_pair(pair: Pair, saliency: np.ndarray) -> Image.Image:
    photo, (height, width) = pair.photo, pair.photo.shape[:2]
    if not same_aspect(saliency.shape, photo.shape):
        raise ValueError(
            f"the map is {saliency.shape[1]}x{len(saliency)} but {pair.stored_photo.name} is {width}x{height}"
        )
    saliency, cell = resize_map(saliency, (height, width)), max(1, round(max(height, width) / GRID))
    rgba = np.zeros((height, width, 4), np.uint8)
    centres = np.ix_(*(np.minimum(np.arange(cell // 2, side + cell // 2, cell), side - 1) for side in (height, width)))
    coarse, inside = saliency[centres], np.zeros((len(centres[0]), centres[1].size), bool)
    for window, region in regions(coarse > 0.5):
        inside[window] |= region
    if inside.any():
        window = bounding_window(inside, margin=8 * REACH)
        pixels = tuple(slice(span.start * cell, span.stop * cell) for span in window)
        _paint(
            rgba[pixels], photo[pixels], saliency[pixels], photo[centres][window], coarse[window], inside[window], cell
        )
    if (own_alpha := pair.alpha) is not None and own_alpha.min() < 255:
        np.minimum(rgba[..., 3], own_alpha, out=rgba[..., 3])
        rgba.view(np.uint32)[own_alpha == 0] = 0
    picture = Image.fromarray(rgba)
    if pair.stored_photo.profile:
        picture.info["icc_profile"] = pair.stored_photo.profile
    return picture


def _near(region: np.ndarray, cells: int) -> np.ndarray:
    return ndimage.maximum_filter(region, 2 * cells + 1)


def _local_colour(
    colours: np.ndarray, weights: np.ndarray, at: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean colour (N,3) and the variance (N) of the weighted cells near each of some cells."""
    planes = np.stack([*colours, (colours * colours).sum(0), np.ones_like(weights)]) * weights
    near = ndimage.uniform_filter(planes, (1, 4 * REACH + 1, 4 * REACH + 1))[:, at[0], at[1]]
    sums = near + 1e-4 * planes.mean((1, 2))[:, None] + 1e-12  # the whole side's, where no cell is near
    mean = sums[:3] / sums[4]
    return mean.T, (sums[3] / sums[4] - (mean * mean).sum(0)).clip(0)


def _paint(
    rgba: np.ndarray,
    photo: np.ndarray,
    saliency: np.ndarray,
    colours: np.ndarray,
    coarse: np.ndarray,
    inside: np.ndarray,
    cell: int,
) -> None:
    """Fill in `rgba`. The last three arrays hold a value for each cell."""
    height, width = saliency.shape
    solid = inside & ~_near(~inside, REACH) & ((coarse > SURE_IN) | ~_near(~inside, 3 * REACH))
    band = (_near(inside, REACH) | (_near(inside, 2 * REACH) & (coarse > SURE_OUT) & (coarse <= 0.5))) & ~solid
    for channel in range(3):
        rgba[..., channel] = photo[..., channel]
    whole = rgba.view(np.uint32)[..., 0]
    whole |= np.array([0, 0, 0, 255], np.uint8).view(np.uint32)[0]
    whole *= solid.repeat(cell, 1)[:, :width].repeat(cell, 0)[:height]

    at, planes = np.nonzero(band), np.moveaxis(colours, 2, 0).astype(np.float32)
    # A thin part has no solid cell, so its own cells count a little.
    front, front_variance = _local_colour(planes, solid + np.float32(0.02) * inside * coarse**4, at)
    back, back_variance = _local_colour(planes, ~(solid | band) + np.float32(0.02) * ~inside * (1 - coarse) ** 4, at)
    difference = front - back
    contrast = (difference * difference).sum(1)
    # The more the two sides differ, against how much each varies, the further colour may move the outline.
    freedom = np.zeros(band.shape, np.float32)
    freedom[at] = ((contrast / (front_variance + back_variance + 100) - 2) / 30).clip(0, 1) * (REACH + 0.5)
    freedom = ndimage.uniform_filter(freedom, 3)
    inwards = (ndimage.uniform_filter(inside.astype(np.float32), 2 * REACH + 1) - 0.5) * (2 * REACH + 1)
    direction = difference / (contrast[:, None] + 1)

    offsets, count = np.arange(cell), max(1, _PIXELS_AT_ONCE // cell**2)
    for start in range(0, len(at[0]), count):
        part = slice(start, start + count)
        rows = np.minimum(at[0][part, None, None] * cell + offsets[:, None], height - 1)
        columns = np.minimum(at[1][part, None, None] * cell + offsets, width - 1)
        seen = photo[rows, columns].reshape(len(rows), -1, 3).transpose(2, 0, 1).astype(np.float32, order="C")
        behind, ahead, along = (values[part].T[..., None] for values in (back, front, direction))
        modelled = ((saliency[rows, columns].reshape(len(rows), -1) - SURE_OUT) / (SURE_IN - SURE_OUT)).clip(0, 1)
        mixture = ((seen - behind) * along).sum(0)
        places = [(x + 0.5) / cell - 0.5 for x in np.broadcast_arrays(rows, columns)]
        depth, reach = (
            ndimage.map_coordinates(x, places, order=1, mode="nearest").reshape(len(rows), -1)
            for x in (inwards, freedom)
        )
        least, most = np.minimum(modelled, depth - reach + 0.5), np.maximum(modelled, depth + reach + 0.5)
        trust = (3 * reach).clip(0, 1)
        alpha = modelled + trust * ((mixture * 1.5 - 0.25).clip(least, most).clip(0, 1) - modelled)
        alpha = (alpha * 1.1 - 0.05).clip(0, 1)
        # Undo the blend where the pixel is mostly object; where it isn't, take the object's colour nearby.
        share = 1 - (1 - mixture.clip(0.3, 1)) * trust * np.maximum(1 - alpha, (reach - depth).clip(0, 1))
        unblended = behind + (seen - behind) / share
        colour = ahead + (2 * alpha).clip(0, 1) * (unblended - ahead)
        opacity = (alpha * 255 + 0.5).astype(np.uint8)
        painted = np.stack([*((colour + 0.5).clip(0, 255).astype(np.uint8) * (opacity > 0)), opacity], axis=2)
        whole[rows, columns] = painted.view(np.uint32).reshape(len(rows), cell, cell)
