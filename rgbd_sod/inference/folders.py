"""Write a picture for each of a user's photos, without ever touching an input."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm import tqdm

from .._utils.own_files import is_ours, refuse_foreign, write_json, write_picture
from .._utils.threads import core_count, map_ahead
from ..data.decode import is_measurement_file
from ..data.folders import match_samples
from ..data.layout import Folders, found_layout, given_layout
from ..data.pairing import list_images
from ..data.roles import composed, role_of
from ..data.sample import Fault, Sample, describe
from ..rendering import render
from ..rendering.cutouts import cut_out_pair
from .objects import find_objects, keep_only
from .predictor import Prediction, Predictor


@dataclass
class Plan:
    """Where each sample's picture goes, what is wrong with the files that get none, and the files of other roles."""

    targets: dict[Sample, Path]
    problems: list[str] = field(default_factory=list)
    unused: list[Path] = field(default_factory=list)


def plan(photos: Path, depth: Path | None, output: Path, use_depth: bool, with_objects: bool) -> Plan:
    result = (
        _plan_folder(photos, depth, output, use_depth)
        if photos.is_dir()
        else _plan_one(photos, depth, output, use_depth)
    )
    targets = list(result.targets.values())
    _refuse_overlap(targets, [*(path for sample in result.targets for path in sample.files), *filter(None, [depth])])
    refuse_foreign(targets + [target.with_suffix(".json") for target in targets if with_objects])
    return result


def _plan_one(photo: Path, depth: Path | None, output: Path, use_depth: bool) -> Plan:
    if depth is None and role_of(photo.stem) == "depth" and is_measurement_file(photo):
        raise ValueError(f"{photo} is a depth map, not a photo. Give the photo first, and then its depth")
    target = output / f"{photo.stem}.png" if output.is_dir() or not output.suffix else output
    if target.suffix.lower() != ".png":
        raise ValueError(f"{output}: the output must be a .png file or a folder")
    return Plan({Sample(photo.stem, photo, depth if use_depth else None): target})


def _plan_folder(photos: Path, depth: Path | None, output: Path, use_depth: bool) -> Plan:
    # An output folder among the inputs is no input, so long as it holds only what we wrote there.
    skip = output if not output.is_dir() or all(is_ours(entry.path) for entry in list_images(output)) else None
    layout = given_layout(Folders(photos, depth), skip) if depth else found_layout(photos, use_depth, skip)
    _refuse_overlap([output], {entry.path.parent for entries in layout.roles.values() for entry in entries})
    samples, faults = match_samples(layout, use_depth=use_depth, use_masks=False)
    if not samples and not faults:
        raise ValueError(f"no images in {photos}")
    # Many file systems ignore letter case.
    spellings = Counter(composed(sample.name).casefold() for sample in samples)
    clashing = {sample for sample in samples if spellings[composed(sample.name).casefold()] > 1}
    faults += [
        Fault("photos have the same name but for case:", sample.photo) for sample in samples if sample in clashing
    ]
    targets = {sample: output / f"{sample.name}.png" for sample in samples if sample not in clashing}
    accounted = {fault.path for fault in faults} | {path for sample in targets for path in sample.files}
    unused = [entry.path for entries in layout.roles.values() for entry in entries if entry.path not in accounted]
    return Plan(targets, describe(faults, most=len(faults)), unused)


def _refuse_overlap(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    taken = {identity(path) for path in inputs if path.exists()}
    for path in outputs:
        if path.exists() and identity(path) in taken:
            raise ValueError(f"{path} is an input, and writing there could overwrite it. Choose another output")


@dataclass(frozen=True)
class Drawing:
    """What to make of each map. `geometry` holds the options of `find_objects`."""

    style: str
    threshold: float
    with_objects: bool
    geometry: dict[str, Any]

    def __call__(self, result: Prediction) -> tuple[Image.Image, list[dict[str, Any]]]:
        pair, saliency, objects = result.pair, result.saliency, []
        if self.with_objects or self.geometry["max_distance"] is not None:
            objects = find_objects(saliency, pair.depth, threshold=self.threshold, stretch_depth=True, **self.geometry)
        if self.geometry["max_distance"] is not None:
            saliency = keep_only(saliency, objects, self.threshold)
        if self.style == "cutout":
            picture = cut_out_pair(pair, saliency)
        else:
            picture = render(pair.photo, saliency, self.style, self.threshold)
            if self.style == "overlay":
                picture.info["icc_profile"] = pair.stored_photo.profile
        return picture, [found.as_dict() for found in objects]


def write_pictures(
    predictor: Predictor, targets: dict[Sample, Path], draw: Drawing, batch_size: int | None, stretch_depth: bool
) -> tuple[list[Path], list[str]]:
    """Return the pictures written, and the error for each input that gave none."""

    def write(job: tuple[Prediction | Exception, tuple[Sample, Path]]) -> Path | str:
        result, (sample, target) = job
        if isinstance(result, Exception):
            return str(result)
        try:
            picture, objects = draw(result)
        except ValueError as error:
            return f"{sample.depth or sample.photo}: {error}"
        write_picture(target, picture)
        if draw.with_objects:
            write_json(target.with_suffix(".json"), {"objects": objects})
        return target

    results = predictor.results(((s.photo, s.depth) for s in targets), batch_size, stretch_depth=stretch_depth)
    jobs = map_ahead(write, zip(results, targets.items(), strict=True), ahead=min(core_count(), 4))
    outcomes = list(tqdm(jobs, "predicting", len(targets), unit="image", disable=len(targets) == 1))
    return [x for x in outcomes if isinstance(x, Path)], [x for x in outcomes if isinstance(x, str)]
