"""The two kinds of method in a comparison: saved maps, and anything that can be run."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.checks import PathLike
from ..data.folders import find_maps, find_samples
from ..data.layout import Folders
from ..data.masks import read_map, to_grey
from ..data.sample import Sample
from ..inference.predictor import Predictor
from ..metrics import Scores
from .maps import evaluate_maps
from .models import evaluate


@dataclass(frozen=True)
class Reading:
    """How every data set of a comparison is read."""

    names: list[str] | None
    use_depth: bool
    stretch_depth: bool

    def samples(self, data: "PathLike | Folders") -> list[Sample]:
        return find_samples(data, names=self.names, use_depth=self.use_depth)

    def samples_by_mask(self, data: "PathLike | Folders") -> dict[Path | None, Sample]:
        """For pictures. Saved maps may be scored against a folder that holds no photos."""
        with suppress(ValueError):
            return {sample.mask: sample for sample in self.samples(data)}
        return {}


class MapsTrial:
    """One method on one data set. Making one checks that its files pair, so that no long run fails late."""

    def __init__(self, maps: Path, data: "PathLike | Folders", reading: Reading) -> None:
        self.maps, self.data, self.names = maps, data, reading.names
        self.map_of = {row["mask"]: row["map"] for row in find_maps(maps, data, reading.names).values()}
        self.masks = list(self.map_of)

    def score(self, save_maps: Path | None, **options: Any) -> Scores:
        return evaluate_maps(self.maps, self.data, names=self.names, **options)

    def grey(self, mask: Path) -> np.ndarray:
        return read_map(self.map_of[mask])


class ModelTrial:
    def __init__(self, predictor: Predictor, data: "PathLike | Folders", reading: Reading) -> None:
        self.predictor, self.stretch_depth, self.samples = predictor, reading.stretch_depth, reading.samples(data)
        self.sample_of = {sample.mask: sample for sample in self.samples if sample.mask}
        self.masks = list(self.sample_of)

    def score(self, save_maps: Path | None, **options: Any) -> Scores:
        return evaluate(self.predictor, self.samples, stretch_depth=self.stretch_depth, save_maps=save_maps, **options)

    def grey(self, mask: Path) -> np.ndarray:
        sample = self.sample_of[mask]
        return to_grey(self.predictor(sample.photo, sample.depth, stretch_depth=self.stretch_depth))


def is_maps_folder(source: object) -> bool:
    return (
        isinstance(source, str | os.PathLike)
        and os.path.isdir(source)
        and not Path(source, "model.safetensors").exists()
    )


def as_predictor(source: Any, device: str | None) -> tuple[Predictor, Any]:
    """Return what runs a method, and its model if it has one."""
    if isinstance(source, Predictor):
        return source, None
    if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".onnx"):
        return Predictor(source, device=device), None
    from .._utils.processes import choose_device
    from ..models.calling import unwrap
    from ..zoo.factory import open_model

    if isinstance(source, str | os.PathLike):
        source, device = open_model(os.fspath(source)), str(choose_device(device))
    return Predictor(source, device=device, precision="fp32"), unwrap(source)
