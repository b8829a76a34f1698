"""Score many methods on many data sets."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from PIL import Image

from .._utils.atomic import replacing, write_text
from ..data.folders import Folders, find_maps, find_mask_folder, find_samples
from ..data.masks import read_map, read_mask
from ..data.pairing import Names, PathLike, listing, read_names
from ..metrics import METRICS, Scores
from ..rendering import contact_sheet, render
from .maps import evaluate_maps
from .tables import USUAL_METRICS, Table

if TYPE_CHECKING:
    from torch import nn

WORST_COUNT = 8


class _Trial(Protocol):
    """One method on one data set. Making one checks that its files pair, so that no long run fails late."""

    def score(self, progress: bool) -> Scores: ...

    def pictures(self, index: int) -> list[Image.Image]: ...


class _MapsTrial:
    def __init__(self, maps: Path, data: "PathLike | Folders", names: list[str] | None) -> None:
        self.maps, self.masks, self.names = maps, find_mask_folder(data), names
        self.rows = list(find_maps(maps, self.masks, names).values())

    def score(self, progress: bool) -> Scores:
        return evaluate_maps(self.maps, self.masks, names=self.names, progress=progress)

    def pictures(self, index: int) -> list[Image.Image]:
        return [
            Image.fromarray(read_mask(self.rows[index]["mask"])),
            Image.fromarray(read_map(self.rows[index]["map"])),
        ]


class _ModelTrial:
    def __init__(
        self, model: "nn.Module", data: "PathLike | Folders", names: list[str] | None, use_depth: bool, **options: Any
    ) -> None:
        self.model, self.options = model, options
        self.samples = find_samples(data, names=names, use_depth=use_depth)

    def score(self, progress: bool) -> Scores:
        from .models import evaluate

        return evaluate(self.model, self.samples, progress=progress, **self.options)

    def pictures(self, index: int) -> list[Image.Image]:
        from ..data.pair import read_pair
        from ..inference.predictor import predict

        sample = self.samples[index]
        pair = read_pair(sample.photo)
        saliency = predict(self.model, sample.photo, sample.depth, stretch_depth=self.options["stretch_depth"])
        mask = read_mask(sample.mask, pair.stored_photo)
        return [Image.fromarray(pair.photo), Image.fromarray(mask), render(pair.photo, saliency)]


@dataclass(frozen=True)
class Comparison(Table):
    """A table that can also show its worst images and write itself out."""

    trials: dict[tuple[str, str], _Trial] = field(default_factory=dict, repr=False)

    def worst_sheet(self, method: str, data_set: str, count: int = WORST_COUNT) -> Image.Image:
        """Draw the images with the lowest S-measure: the photo if the method is a model, the mask, the map."""
        images = self.scores[method][data_set].images
        worst = sorted(range(len(images)), key=lambda index: images[index].s_measure)[:count]
        trial = self.trials[method, data_set]
        return contact_sheet([(f"S {images[i].s_measure:.3f}   {images[i].name}", trial.pictures(i)) for i in worst])

    def save(self, folder: PathLike, *, curves: bool = False) -> None:
        """Write table.md, table.csv, table.tex, images.csv, the worst sheets and, with `curves`, curves.png."""
        folder = Path(folder)
        texts = {"table.md": self.markdown(), "table.csv": self.csv(), "table.tex": self.latex()}
        for name, text in (texts | {"images.csv": self.images_csv()}).items():
            write_text(folder / name, text)
        for number, (method, data_set) in enumerate(self.trials, 1):
            # The number keeps names apart once their odd characters are gone.
            name = re.sub(r"[^\w-]+", "_", f"{number}-{method[-60:]}-{data_set[-60:]}", flags=re.ASCII)
            with replacing(folder / "worst" / f"{name}.png") as partial:
                self.worst_sheet(method, data_set).save(partial)
        if curves:
            from .plots import save_curves

            save_curves(self, folder / "curves.png")


def compare(
    methods: "Mapping[str, nn.Module | PathLike]",
    data_sets: "Mapping[str, PathLike | Folders]",
    *,
    metrics: Sequence[str] = USUAL_METRICS,
    names: Names = None,
    use_depth: bool = True,
    stretch_depth: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Score each method, a model or a folder of maps, on each data set.

    A folder of maps holds a subfolder named after each data set or, for one data set, the maps themselves.
    """
    if not methods or not data_sets:
        raise ValueError("a comparison needs at least one method and one data set")
    if unknown := [metric for metric in metrics if metric not in METRICS]:
        raise ValueError(f"unknown metric {listing(unknown)}; choose from {', '.join(METRICS)}")
    wanted = read_names(names)
    trials: dict[tuple[str, str], _Trial] = {}
    trained_on = {}
    for method, source in methods.items():
        for name, data in data_sets.items():
            if isinstance(source, str | os.PathLike):
                own = Path(source, name)
                trials[method, name] = _MapsTrial(
                    own if own.is_dir() or len(data_sets) > 1 else Path(source), data, wanted
                )
            else:
                trials[method, name] = _ModelTrial(
                    source, data, wanted, use_depth, stretch_depth=stretch_depth, device=device
                )
        if not isinstance(source, str | os.PathLike):
            trained_on[method] = _training_data(source)
    scores = {method: {name: trials[method, name].score(progress) for name in data_sets} for method in methods}
    return Comparison(scores, trained_on, metrics, trials)


def _training_data(model: "nn.Module") -> str:
    from ..models.base import unwrap
    from ..zoo.provenance import current_origin

    plain = unwrap(model)
    return (getattr(plain, "origin", None) and current_origin(plain).training_data) or "not recorded"
