"""From a saliency map to objects, with their distances and positions in metres. This needs no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import ndimage

from ..data.alignment import align
from ..data.decode import Decoded, Source, decode
from ..data.depth import sample, single_channel
from ..data.holes import fill_holes, find_holes
from ..data.maps import as_probabilities, regions

# Distances are judged on a grid of about this many cells over an object's box.
_CELLS = 2500
# An object's depths run on from its middle's in steps of 2%, for as long as each step holds this share of them.
_STEP, _LEAST_SHARE = 0.02, 0.006


@dataclass(frozen=True, eq=False)
class SalientObject:
    """One connected object. Metres are in the camera's frame: x right, y down, z forward.

    Attributes:
        mask: Boolean H,W, at the saliency map's size.
        box: Left, top, right and bottom in pixels, as in Pillow.
        area: The number of pixels in the mask.
        distance: The median z of its visible surface. None without `depth_unit`, or if it has no reading.
        position: The point (x, y, z) at that distance behind the mask's centroid. None without `intrinsics` too.
    """

    mask: np.ndarray = field(repr=False)
    box: tuple[int, int, int, int]
    area: int
    distance: float | None = None
    position: tuple[float, float, float] | None = None
    # Metres within the box, with NaN where a reading is missing or is not the object's; and the intrinsics.
    _surface: tuple[np.ndarray, Sequence[float]] | None = field(default=None, repr=False)

    @cached_property
    def points(self) -> np.ndarray | None:
        """Float32 N,3: a point for each reading that lies on the object. None if `position` is."""
        if self._surface is None:
            return None
        metres, intrinsics = self._surface
        rows, columns = np.nonzero(~np.isnan(metres))
        points = _back_project(columns + self.box[0], rows + self.box[1], metres[rows, columns], intrinsics)
        return np.stack(points, axis=1).astype(np.float32)

    def as_dict(self) -> dict[str, Any]:
        """All but the mask and the points, ready for JSON."""
        return {name: getattr(self, name) for name in ("box", "area", "distance", "position")}


def _back_project(column: Any, row: Any, z: Any, intrinsics: Sequence[float]) -> tuple[Any, Any, Any]:
    fx, fy, cx, cy = intrinsics
    return (column - cx) * z / fx, (row - cy) * z / fy, z


def check_geometry(depth_unit: Any, intrinsics: Any, max_distance: Any) -> None:
    for name, value in ("depth_unit", depth_unit), ("max_distance", max_distance):
        if value is not None and not (
            isinstance(value, Real) and 0 < float(value) <= (math.inf if name != "depth_unit" else 1e6)
        ):
            raise ValueError(f"{name} must be a positive number of metres, got {value!r}")
    if intrinsics is not None and not (
        np.shape(intrinsics) == (4,) and np.isfinite(intrinsics).all() and min(intrinsics[:2]) > 0
    ):
        raise ValueError(f"intrinsics must be (fx, fy, cx, cy) in the photo's pixels, got {intrinsics!r}")
    if depth_unit is None and (intrinsics is not None or max_distance is not None):
        raise ValueError(
            "intrinsics and max_distance need depth_unit (--depth-unit), which is never guessed: "
            "0.001 for millimetres, 1 for metres"
        )


def find_objects(
    saliency: Any,
    depth_map: "Source | None" = None,
    *,
    depth_unit: float | None = None,
    intrinsics: Sequence[float] | None = None,
    max_distance: float | None = None,
    threshold: float = 0.5,
    min_area: int | None = None,
    stretch_depth: bool = False,
) -> list[SalientObject]:
    """Return the objects in a saliency map, largest first.

    Args:
        saliency: H,W probabilities, as from `predict`.
        depth_map: The camera's z for each pixel, at any resolution with the map's shape. Not disparity, nor 8-bit.
        depth_unit: The metres in one unit of `depth_map`: 0.001 for millimetres. Without it there are no distances.
        intrinsics: (fx, fy, cx, cy) in the pixels of `saliency`, for positions and points.
        max_distance: Keep only the objects that are known to lie within this many metres.
        threshold: The probability above which a pixel belongs to an object.
        min_area: The fewest pixels in an object. By default, specks are judged by the map and its largest object.
        stretch_depth: Accept depth of another shape than the map's, as the same view.
    """
    check_geometry(depth_unit, intrinsics, max_distance)
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must lie in [0, 1], got {threshold!r}")
    probabilities = as_probabilities(saliency)
    depth = None if depth_unit is None else _measured(depth_map, probabilities, stretch_depth)
    objects = []
    for window, inside in regions(probabilities > threshold, min_area):
        mask = np.zeros(probabilities.shape, bool)
        mask[window] = inside
        top, left = (int(span.start) for span in window)
        box, area = (left, top, left + inside.shape[1], top + inside.shape[0]), int(np.count_nonzero(inside))
        distance = position = surface = None
        if depth is not None and (measured := _surface(depth[0][window], inside & ~depth[1][window], inside)):
            distance = measured[0] * float(depth_unit or 0)
            if intrinsics is not None:
                row, column = (
                    inside.sum(axis, np.int32) @ np.arange(inside.shape[1 - axis], dtype=float) / area
                    for axis in (1, 0)
                )
                x, y, z = map(float, _back_project(left + column, top + row, distance, intrinsics))
                position, surface = (x, y, z), (measured[1] * np.float32(depth_unit), tuple(intrinsics))
        if max_distance is None or (distance is not None and distance <= max_distance):
            objects.append(SalientObject(mask, box, area, distance, position, surface))
    return objects


def _measured(depth_map: "Source | None", probabilities: np.ndarray, stretch: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the depth at the map's size, and its holes."""
    if depth_map is None:
        raise ValueError("depth_unit needs a depth map")
    stored = decode(depth_map, "depth")
    if stored.pixels.itemsize == 1:
        raise ValueError(f"{stored.name}: 8-bit depth is a picture, not a measurement, so it gives no metres")
    pixels = Decoded(single_channel(stored.pixels, stored.name), stored.name, stored.orientation)
    depth = sample(align(pixels, Decoded(probabilities, "the saliency map"), stretch=stretch), probabilities.shape)
    return depth, find_holes(depth)


def _surface(depth: np.ndarray, read: np.ndarray, inside: np.ndarray) -> tuple[float, np.ndarray] | None:
    """Return an object's median depth, and its own readings with NaN for all else.

    The background leaks in along an outline, so the object's depths are those that connect with its middle's.
    """
    if not read.any():
        return None
    depth = np.abs(depth.astype(np.float32))  # some renderers' z axis points backwards
    step = max(1, int((inside.size / _CELLS) ** 0.5))
    if np.count_nonzero(read[::step, ::step]) < 20:
        step = 1
    cells, known, within = depth[::step, ::step], read[::step, ::step], inside[::step, ::step]
    inwards = ndimage.distance_transform_cdt(np.pad(within, 1))[1:-1, 1:-1][known]
    logs = np.log(cells[known]) / _STEP
    bins = (logs - logs.min()).astype(np.intp)
    # Steps that hold few readings part the rest into runs, and a run counts if it holds some of the middle.
    counts = np.bincount(bins)
    occupied = counts >= min(_LEAST_SHARE * len(bins), counts.max())
    runs = np.cumsum(~occupied)
    middle = bins[inwards >= np.median(inwards)]
    shares = np.bincount(runs[middle], occupied[middle], len(counts) + 1)
    own = occupied & (shares[runs] >= min(0.15 * len(middle), shares.max()))
    low, high = np.exp(_STEP * (logs.min() + np.flatnonzero(own)[[0, -1]] + (-1, 2)))
    # Each hole counts as its nearest reading, or holes on one side of a slanted object would move it.
    filled = fill_holes(cells, ~(known & (cells >= low) & (cells <= high)))
    return float(np.median(filled[within])), np.where(read & (depth >= low) & (depth <= high), depth, np.float32("nan"))


def keep_only(saliency: np.ndarray, objects: list[SalientObject], threshold: float) -> np.ndarray:
    """Return the map with nothing but these objects and their soft edges."""
    kept = np.zeros(saliency.shape, bool)
    for found in objects:
        kept |= found.mask
    edges = ndimage.maximum_filter(kept, 2 * (max(kept.shape) // 150) + 3) & (saliency <= threshold)
    return saliency * (kept | edges)
