"""S, E, F and MAE, all from one histogram of (quadrant, mask, grey level)."""

import numpy as np

BETA_SQUARED = 0.3
EPS = np.spacing(1)


def joint_histogram(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return counts shaped 4,2,256. The quadrants meet at the mask's centroid, as the S-measure's do."""
    codes = mask.astype(np.uint16)
    by_row, by_column = codes.sum(axis=1, dtype=np.uint32), codes.sum(axis=0, dtype=np.uint32)
    area = max(1, int(by_row.sum()))
    row, column = (round(int(counts @ np.arange(len(counts))) / area) + 1 for counts in (by_row, by_column))
    codes <<= 8
    codes |= grey
    quadrants = (codes[:row, :column], codes[:row, column:], codes[row:, :column], codes[row:, column:])
    return np.array([np.bincount(part.ravel(), minlength=512) for part in quadrants], float).reshape(4, 2, 256)


def stretched_levels(counts: np.ndarray) -> np.ndarray:
    """Return the value of each grey level once the map is stretched to [0, 1], given counts shaped 2,256."""
    values = np.arange(256) / 255
    present = np.flatnonzero(counts[0] + counts[1])
    low, high = values[present[0]], values[present[-1]]
    return ((values - low) / (high - low)).clip(0, 1) if high > low else values


def mean_absolute_error(counts: np.ndarray, values: np.ndarray) -> float:
    return float((counts[0] @ values + counts[1] @ (1 - values)) / counts.sum())


def s_measure(histogram: np.ndarray, values: np.ndarray) -> float:
    """The structure measure of Fan et al. (2017), with alpha 0.5."""
    background, foreground = counts = histogram.sum(axis=0)
    total = counts.sum()
    if foreground.sum() in (0, total):
        return 1 - mean_absolute_error(counts, values)
    objects = _object_score(foreground, values) + _object_score(background, 1 - values)
    regions = sum(_region_score(quadrant, values) for quadrant in histogram)
    return float(max(0, (objects + regions) / (2 * total)))


def _object_score(counts: np.ndarray, values: np.ndarray) -> float:
    """The score times the number of pixels."""
    size = counts.sum()
    mean = counts @ values / size
    deviation = (counts @ (values - mean) ** 2 / max(size - 1, 1)) ** 0.5
    return size * 2 * mean / (mean**2 + 1 + deviation + EPS)


def _region_score(counts: np.ndarray, values: np.ndarray) -> float:
    """A quadrant's structural similarity times its number of pixels."""
    levels = counts[0] + counts[1]
    size, inside = levels.sum(), counts[1].sum()
    if inside in (0, size):
        # Against a constant mask only a constant map scores. Counting levels keeps rounding out of that test.
        return size if np.count_nonzero(levels) == 1 else 0.0
    map_mean, mask_mean = levels @ values / size, inside / size
    centred = values - map_mean
    spreads = (levels @ centred**2 + inside * (1 - mask_mean)) / (size - 1)
    covariance = counts[1] @ centred / (size - 1)
    return size * 4 * map_mean * mask_mean * covariance / ((map_mean**2 + mask_mean**2) * spreads + EPS)


def f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return (1 + BETA_SQUARED) * precision * recall / np.maximum(BETA_SQUARED * precision + recall, EPS)


def threshold_curves(counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return precision, recall, F and E, shaped 4,257: at thresholds 0 to 255, then at the adaptive one."""
    total, inside = counts.sum(), counts[1].sum()
    adaptive = min(2 * (counts[0] + counts[1]) @ values / total, 1)
    lowest_kept = np.append(
        np.searchsorted((values * 255).astype(np.uint8), np.arange(256)), values.searchsorted(adaptive)
    )
    at_or_above = np.zeros((2, 257))
    at_or_above[:, :256] = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    false, true = at_or_above[:, lowest_kept]
    precision, recall = true / np.maximum(true + false, 1), true / max(inside, 1)
    return np.array([precision, recall, f_measure(precision, recall), _e_measure(true, false, inside, total)])


def _e_measure(true: np.ndarray, false: np.ndarray, inside: float, total: float) -> np.ndarray:
    """The enhanced alignment of Fan et al. (2018). Like the toolbox, it divides by one pixel too few."""
    chosen = true + false
    if inside in (0, total):
        return (chosen if inside else total - chosen) / max(total - 1, 1)
    sizes = np.array([true, false, inside - true, total - inside - false])
    in_map = np.array([[1], [1], [0], [0]]) - chosen / total
    in_mask = np.array([[1], [0], [1], [0]]) - inside / total
    alignment = 2 * in_map * in_mask / (in_map**2 + in_mask**2 + EPS)
    return ((alignment + 1) ** 2 * sizes).sum(axis=0) / 4 / (total - 1)
