"""Boundary F: how well a map's outline follows its mask's."""

import numpy as np

# Outlines match within this share of the image's diagonal.
TOLERANCE = 0.004


def outline(region: np.ndarray) -> np.ndarray:
    """Return the N,2 pixels that erosion by one would remove. The image's border is no outline."""
    padded = np.pad(region, 1, constant_values=True)
    inner = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return np.column_stack(np.divmod(np.flatnonzero(region & ~inner), region.shape[1]))


def boundary_f_measure(grey: np.ndarray, mask: np.ndarray) -> float:
    """The F1 of the two outlines, with the uint8 map cut at a half. An empty outline scores 0."""
    from scipy.spatial import cKDTree  # slow to import, and few runs need it

    drawn, true = outline(grey > 127), outline(mask)
    if not len(drawn) or not len(true):
        return 0.0
    reach = TOLERANCE * np.hypot(*mask.shape) + 1e-9
    precision, recall = (
        np.isfinite(cKDTree(others).query(points, distance_upper_bound=reach)[0]).mean()
        for points, others in ((drawn, true), (true, drawn))
    )
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0
