"""The weighted F-measure of Margolin et al. (2014)."""

import numpy as np
from scipy import ndimage

from .histogram import EPS

RADIUS, SIGMA = 3, 5
# A false positive this many pixels from the object weighs 1.5; far away it weighs 2.
HALF_DISTANCE = 5


def weighted_f_measure(grey: np.ndarray, mask: np.ndarray, values: np.ndarray) -> float:
    """`values` gives the stretched value of each grey level."""
    if not mask.any():
        return 0.0
    values = values.astype(np.float32)
    # The distance transform is most of the cost, and nothing beyond the object and the false positives counts.
    window = _bounds(mask | (grey >= np.argmax(values > 0)))
    grey, mask = grey[window], mask[window]
    rows, columns = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)

    near = _bounds(mask)
    nearest_error = 1 - values[grey[rows[near], columns[near]]]
    smoothed = ndimage.gaussian_filter(nearest_error, SIGMA, mode="constant", radius=RADIUS)
    missed = np.minimum(nearest_error, smoothed)[mask[near]].sum(dtype=float)

    y, x = stray = np.nonzero(~mask & (grey >= np.argmax(values > 0)))
    distance = np.hypot(rows[stray] - y, columns[stray] - x, dtype=np.float32)
    false = (values[grey[stray]] * (2 - np.exp2(-distance / HALF_DISTANCE))).sum(dtype=float)

    area = np.count_nonzero(mask)
    recall, precision = 1 - missed / area, (area - missed) / (area - missed + false + EPS)
    return float(2 * recall * precision / (recall + precision + EPS))


def _bounds(region: np.ndarray) -> tuple[slice, ...]:
    """The box around a region, with room for the smoothing kernel."""
    spans = (np.flatnonzero(region.any(axis=axis)) for axis in (1, 0))
    return tuple(slice(max(span[0] - RADIUS, 0), span[-1] + RADIUS + 1) for span in spans)
