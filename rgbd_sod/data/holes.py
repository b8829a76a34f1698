"""Tell a measurement's readings from its holes, and its holes from what lies beyond range."""

import numpy as np
from scipy import ndimage

SATURATED = 65535
# What cameras write for "no reading": all bits set, or a round number.
_CODES = (*(2**bits - 1 for bits in range(10, 33)), 9999, 10_000, 65504)
# So many pieces at exactly one value are dropouts, not a flat object.
_SCATTERED = 20
# A renderer's "nothing here" is at least this many times any real distance.
_ENORMOUS = 100
# A gap is no dropout once a square of this share of the side fits into it.
_WIDE = 0.14


def find_holes(depth: np.ndarray) -> np.ndarray:
    """Mark the pixels of a measurement that hold no reading."""
    holes = (depth == 0) | (depth == np.int64(SATURATED)) if depth.itemsize > 1 else depth == 0
    if depth.dtype.kind == "f":
        holes |= ~np.isfinite(depth)
    if depth.dtype.kind != "u":
        negative = (depth < 0) & ~holes
        # One negative value is a "no reading" code such as -1. Many are an axis that points backwards.
        if negative.any() and np.ptp(depth[negative]) == 0:
            holes |= negative
    readings = np.where(holes, 0, depth) if depth.dtype.kind == "f" or depth.max() == SATURATED else depth
    top = readings.max()
    at_top = readings == top
    below = float(np.where(at_top, 0, readings).max())
    if 0 < below < top / 1.5 and (
        top > _ENORMOUS * below or float(top) in _CODES or ndimage.label(at_top)[1] > _SCATTERED
    ):
        holes |= at_top
    return holes


def fill_holes(depth: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Give each hole the nearest reading."""
    if not holes.any():
        return depth
    rows, columns = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    return depth.take(rows * depth.shape[1] + columns)


def beyond_range(depth: np.ndarray, holes: np.ndarray) -> np.ndarray | None:
    """Mark the holes that are the far background, if any are: filling those would erase the outlines against them.

    They are wide, and span the top as a sky does or take up much of the picture; less of it if they hold a huge value.
    A strip down the side, where two cameras' views don't overlap, is neither.
    """
    step = max(1, min(holes.shape) // 50)
    coarse = holes[::step, ::step]
    wide = ndimage.minimum_filter(coarse, [max(2, round(_WIDE * side)) for side in coarse.shape], mode="constant")
    if not wide.any() or holes.all() or ndimage.binary_erosion(~holes).sum() < 0.5 * (~holes).sum():
        return None  # the last: between sparse readings, every hole touches every other
    regions, huge, beyond = ndimage.label(holes)[0], _huge(depth, holes), np.zeros_like(holes)
    for number in np.unique(regions[::step, ::step][wide]):
        region = regions == number
        if region[0].mean() > 1 / 3 or region.mean() > (1 / 10 if huge[region].mean() > 0.5 else 1 / 3):
            beyond |= region
    return beyond if beyond.any() else None


def far_is_high(depth: np.ndarray, holes: np.ndarray, beyond: np.ndarray) -> bool:
    """Whether this is distance and not disparity. A floor recedes upwards, and a lone object towards its outline."""
    if _huge(depth, holes)[beyond].mean() > 0.5:
        return True
    values = np.where(holes, np.nan, depth.astype(np.float64))
    if beyond[-1].mean() < 0.5:
        lower = values[len(values) // 2 :]
        return bool(np.nansum(np.sign(lower[:-4] - lower[4:])) >= -0.1 * np.isfinite(lower).sum())
    rim = ndimage.binary_dilation(beyond, iterations=2) & ~holes
    return bool(values[rim].mean() - np.nanmean(values) >= -0.1 * np.nanstd(values))


def _huge(depth: np.ndarray, holes: np.ndarray) -> np.ndarray:
    return depth.astype(np.float64) > _ENORMOUS * float(np.abs(depth[~holes]).max())
