"""Score many methods on many data sets."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from .._utils.checks import PathLike, check_choice
from .._utils.own_files import refuse_foreign, write_picture, write_texts
from ..data.layout import Folders
from ..data.masks import read_mask
from ..data.names import Names, read_names
from ..data.pair import read_pair
from ..data.sample import Sample
from ..metrics import METRICS
from ..rendering import contact_sheet, depth_picture
from .costs import measure_costs
from .methods import MapsTrial, ModelTrial, Reading, as_predictor, is_maps_folder
from .models import map_paths
from .tables import COSTS, USUAL_METRICS, Table

WORST_COUNT, FIGURE_ROWS = 8, 6
TEXT_FILES = ("table.md", "table.csv", "table.tex", "images.csv")


def _file_name(number: int, *labels: str) -> str:
    # The number keeps names apart once their odd characters are gone.
    return re.sub(r"[^\w-]+", "_", "-".join([str(number), *(label[-60:] for label in labels)]), flags=re.ASCII) + ".png"


def _folder_names(labels: Sequence[str]) -> dict[str, str]:
    names = {label: re.sub(r'[\x00-\x1f/\\:*?"<>|]+|^\.|^$', "_", label)[:80] for label in labels}
    if len({name.casefold() for name in names.values()}) < len(names):
        raise ValueError(f"to save their maps, these need names that differ as folders: {', '.join(labels)}")
    return names


@dataclass(frozen=True)
class Comparison(Table):
    """A table that can also draw its methods' maps and write itself out."""

    trials: dict[tuple[str, str], MapsTrial | ModelTrial] = field(default_factory=dict, repr=False)
    # For each data set, each mask's sample, if there are photos.
    samples: dict[str, dict[Path | None, Sample]] = field(default_factory=dict, repr=False)

    def _row(self, data_set: str, mask: Path, methods: Sequence[str]) -> list[Image.Image]:
        maps = [Image.fromarray(self.trials[method, data_set].grey(mask)) for method in methods]
        if (sample := self.samples[data_set].get(mask)) is None:
            return [Image.fromarray(read_mask(mask)), *maps]
        pair = read_pair(sample.photo, sample.depth, stretch_depth=True)
        return [
            Image.fromarray(pair.photo),
            depth_picture(pair),
            Image.fromarray(read_mask(mask, pair.stored_photo)),
            *maps,
        ]

    def _headings(self, data_set: str, methods: Sequence[str]) -> list[str]:
        return [*(["Photo", "Depth"] if self.samples[data_set] else []), "Ground truth", *methods]

    def figure(self, data_set: str, names: Sequence[str] | None = None) -> Image.Image:
        """Draw the photo, depth, ground truth and each method's map side by side, with a row for each image.

        Args:
            data_set: Its name in the table.
            names: The images, as `Scores.images` names them. The default is six spread through the data set.
        """
        methods = list(self.scores)
        masks = self.trials[methods[0], data_set].masks
        by_name = {
            image.name: mask for image, mask in zip(self.scores[methods[0]][data_set].images, masks, strict=True)
        }
        if unknown := [name for name in names or () if name not in by_name]:
            raise ValueError(f"{data_set} has no image called {', '.join(unknown)}")
        chosen = [by_name[name] for name in names] if names else masks[:: -(-len(masks) // FIGURE_ROWS)]
        rows = [("", self._row(data_set, mask, methods)) for mask in chosen]
        return contact_sheet(rows, headings=self._headings(data_set, methods))

    def worst_sheet(self, method: str, data_set: str, count: int = WORST_COUNT) -> Image.Image:
        """Draw the images with the lowest S-measure.

        Args:
            method: Its name in the table.
            data_set: Likewise.
            count: How many images.
        """
        scored = zip(self.scores[method][data_set].images, self.trials[method, data_set].masks, strict=True)
        worst = sorted(scored, key=lambda item: item[0].s_measure)[:count]
        rows = [
            (f"S {image.s_measure:.3f}: {image.name}", self._row(data_set, mask, [method])) for image, mask in worst
        ]
        return contact_sheet(rows, headings=self._headings(data_set, [method]))

    def save(self, folder: PathLike, *, curves: bool = False, figures: bool = False) -> None:
        """Write table.md, table.csv, table.tex, images.csv and the worst images. No other program's file is replaced.

        Args:
            folder: Where to write.
            curves: Also draw precision-recall and F curves, in curves.png.
            figures: Also draw each data set's `figure`, in figures/.
        """
        folder = Path(folder)
        worst, drawn = picture_paths(folder, list(self.scores), self.data_sets, curves, figures)
        write_texts(
            folder, dict(zip(TEXT_FILES, (self.markdown(), self.csv(), self.latex(), self.images_csv()), strict=True))
        )
        for (method, data_set), path in worst.items():
            write_picture(path, self.worst_sheet(method, data_set))
        for data_set, path in drawn.items():
            write_picture(path, self.figure(data_set))
        if curves:
            from .plots import draw_curves

            write_picture(folder / "curves.png", draw_curves(self))


def picture_paths(
    folder: Path, methods: list[str], data_sets: list[str], curves: bool, figures: bool
) -> tuple[dict[tuple[str, str], Path], dict[str, Path]]:
    """Return where the worst sheets and the figures go, having checked that saving would replace only our own files."""
    trials = [(method, data_set) for method in methods for data_set in data_sets]
    worst = {trial: folder / "worst" / _file_name(number, *trial) for number, trial in enumerate(trials, 1)}
    drawn = {name: folder / "figures" / _file_name(number, name) for number, name in enumerate(data_sets, 1) if figures}
    refuse_foreign(
        [*(folder / name for name in (*TEXT_FILES, *["curves.png"] * curves)), *worst.values(), *drawn.values()]
    )
    return worst, drawn


def compare(
    methods: Mapping[str, Any],
    data_sets: "Mapping[str, PathLike | Folders]",
    *,
    metrics: Sequence[str] = USUAL_METRICS,
    costs: Sequence[str] = (),
    save_maps: "PathLike | None" = None,
    names: Names = None,
    use_depth: bool = True,
    stretch_depth: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Score each method on each data set.

    Args:
        methods: Each label to a model, a model's name, a `Predictor`, an `.onnx` file or a folder of maps. Such a
            folder holds a subfolder named after each data set or, for one data set, the maps themselves.
        data_sets: Each label to a data set's folder, or explicit `Folders`.
        metrics: The columns for each data set: attributes of `Scores`.
        costs: More columns, from "parameters", "flops" and "speed".
        save_maps: A folder for the models' maps, as METHOD/DATA_SET/NAME.png.
        names: Score only these images: a list, or a text file with one on each line.
        use_depth: False says that there is no depth, or ignores it.
        stretch_depth: Accept depth of another shape than the photo's, as the same view.
        device: Where models run. The default is a model's own, or for a name the best one here.
        progress: Show progress bars.
    """
    if not methods or not data_sets:
        raise ValueError("a comparison needs at least one method and one data set")
    for option, given, choices in ("metric", metrics, METRICS), ("cost", costs, COSTS):
        for value in given:
            check_choice(option, value, choices)
    reading = Reading(read_names(names), use_depth, stretch_depth)
    trials: dict[tuple[str, str], MapsTrial | ModelTrial] = {}
    folders: dict[tuple[str, str], Path] = {}
    runnable = {
        method: as_predictor(source, device) for method, source in methods.items() if not is_maps_folder(source)
    }
    for method, source in methods.items():
        for name, data in data_sets.items():
            if method not in runnable:
                own = Path(source, name)
                trials[method, name] = MapsTrial(
                    own if own.is_dir() or len(data_sets) > 1 else Path(source), data, reading
                )
                continue
            trials[method, name] = trial = ModelTrial(runnable[method][0], data, reading)
            if save_maps is not None:
                folders[method, name] = Path(
                    save_maps, _folder_names(list(methods))[method], _folder_names(list(data_sets))[name]
                )
                map_paths(trial.samples, folders[method, name])
    options = {"progress": progress, "boundary_f": "boundary_f" in metrics}
    return Comparison(
        {m: {name: trials[m, name].score(folders.get((m, name)), **options) for name in data_sets} for m in methods},
        {method: predictor.training_data or "not recorded" for method, (predictor, _) in runnable.items()},
        metrics,
        costs,
        {method: measure_costs(predictor, model, costs) for method, (predictor, model) in runnable.items()},
        trials,
        {name: reading.samples_by_mask(data) for name, data in data_sets.items()},
    )
