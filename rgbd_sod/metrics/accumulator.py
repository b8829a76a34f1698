"""Scores for one image, and their running total over many."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .boundary_f import boundary_f_measure
from .histogram import f_measure, joint_histogram, mean_absolute_error, s_measure, stretched_levels, threshold_curves
from .weighted_f import weighted_f_measure

# Each score's attribute, and its heading in tables.
METRICS = {
    "s_measure": "S",
    "max_f": "max F",
    "mean_f": "mean F",
    "adaptive_f": "adaptive F",
    "max_f_of_means": "max F of mean PR",
    "weighted_f": "weighted F",
    "max_e": "max E",
    "mean_e": "mean E",
    "adaptive_e": "adaptive E",
    "mae": "MAE",
    "boundary_f": "boundary F",
}


@dataclass(frozen=True, slots=True)
class ImageScores:
    """One image's scores. Its maxima are at its own best threshold, so they don't average to the data set's."""

    name: str
    s_measure: float
    max_f: float
    max_e: float
    weighted_f: float | None
    mae: float
    boundary_f: float | None = None


@dataclass(frozen=True)
class Scores:
    """A data set's scores. Curves have 256 values, for thresholds 0 to 255."""

    s_measure: float
    max_f: float
    mean_f: float
    adaptive_f: float
    max_f_of_means: float
    weighted_f: float | None
    max_e: float
    mean_e: float
    adaptive_e: float
    mae: float
    count: int
    precision: np.ndarray = field(repr=False, compare=False)
    recall: np.ndarray = field(repr=False, compare=False)
    f_curve: np.ndarray = field(repr=False, compare=False)
    e_curve: np.ndarray = field(repr=False, compare=False)
    images: list[ImageScores] = field(repr=False, compare=False)
    # Whether the model was given depth for any image; None for saved maps, where it is unknown.
    used_depth: bool | None = None
    boundary_f: float | None = None

    def as_dict(self) -> dict[str, Any]:
        """The single numbers, ready for JSON."""
        return {name: getattr(self, name) for name in (*METRICS, "count", "used_depth")}


def score_image(
    grey: np.ndarray, mask: np.ndarray, name: str = "", weighted_f: bool = True, boundary_f: bool = False
) -> tuple[ImageScores, np.ndarray]:
    """Score a uint8 map against a boolean mask of the same shape. Also returns its curves."""
    histogram = joint_histogram(grey, mask)
    counts = histogram.sum(axis=0)
    values = stretched_levels(counts)
    curves = threshold_curves(counts, values)
    scores = ImageScores(
        name,
        s_measure(histogram, values),
        float(curves[2, :256].max()),
        float(curves[3, :256].max()),
        weighted_f_measure(grey, mask, values) if weighted_f else None,
        mean_absolute_error(counts, values),
        boundary_f_measure(grey, mask) if boundary_f else None,
    )
    return scores, curves


class SaliencyMetrics:
    """Accumulates scores in a validation loop: `update` with each batch, then `compute`.

    Args:
        weighted_f: False leaves out weighted F, the slowest metric.
        boundary_f: Also compute boundary F.
    """

    def __init__(self, weighted_f: bool = True, boundary_f: bool = False) -> None:
        self.weighted_f, self.boundary_f = weighted_f, boundary_f
        self.reset()

    def reset(self) -> None:
        self.images: list[ImageScores] = []
        self.curve_sums = np.zeros((4, 257))

    def update(self, probabilities: Any, masks: Any) -> None:
        """Add a batch.

        Args:
            probabilities: A tensor or array, H,W or B,H,W or B,1,H,W, in [0, 1] or as uint8 up to 255.
            masks: The true masks, likewise and of the same shape.
        """
        maps, truths = _as_images(probabilities, "probabilities"), _as_images(masks, "masks")
        if maps.shape != truths.shape:
            raise ValueError(f"probabilities are shaped {maps.shape} but masks {truths.shape}")
        for grey, mask in zip(maps, truths, strict=True):
            foreground = mask > (128 if mask.max() > 1 else 0)
            self.add(*score_image(grey, foreground, str(len(self.images)), self.weighted_f, self.boundary_f))

    def add(self, scores: ImageScores, curves: np.ndarray) -> None:
        """Add what `score_image` returned."""
        self.images.append(scores)
        self.curve_sums += curves

    def merge(self, other: "SaliencyMetrics") -> None:
        """Add another accumulator's images, such as another process's."""
        self.images += other.images
        self.curve_sums += other.curve_sums

    def compute(self) -> Scores:
        if not self.images:
            raise ValueError("there are no images to score")

        def mean(name: str) -> float:
            return float(np.mean([getattr(image, name) for image in self.images]))

        curves = self.curve_sums / len(self.images)
        precision, recall, f_curve, e_curve = curves[:, :256]
        return Scores(
            s_measure=mean("s_measure"),
            max_f=float(f_curve.max()),
            mean_f=float(f_curve.mean()),
            adaptive_f=float(curves[2, 256]),
            max_f_of_means=float(f_measure(precision, recall).max()),
            weighted_f=mean("weighted_f") if self.weighted_f else None,
            max_e=float(e_curve.max()),
            mean_e=float(e_curve.mean()),
            adaptive_e=float(curves[3, 256]),
            mae=mean("mae"),
            boundary_f=mean("boundary_f") if self.boundary_f else None,
            count=len(self.images),
            precision=precision,
            recall=recall,
            f_curve=f_curve,
            e_curve=e_curve,
            images=list(self.images),
        )


def _as_images(values: Any, name: str) -> np.ndarray:
    """Return uint8 B,H,W."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    values = np.asarray(values)
    if values.ndim not in (2, 3, 4) or (values.ndim == 4 and values.shape[1] != 1):
        raise ValueError(f"{name} must be shaped H,W or B,H,W or B,1,H,W, got {values.shape}")
    if values.dtype != np.uint8:
        if not (values.min() >= 0 and values.max() <= 1):
            raise ValueError(f"{name} must lie in [0, 1]; apply a sigmoid to logits first")
        values = np.rint(values * 255.0).astype(np.uint8)
    return values.reshape(-1, *values.shape[-2:])
