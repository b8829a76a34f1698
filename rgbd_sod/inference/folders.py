"""Write a picture for each of a user's photos, without ever touching an input."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from PIL.PngImagePlugin import PngInfo
from tqdm import tqdm

from .._utils.atomic import replacing
from ..data.folders import Folders, Sample, find_folders, match_samples
from ..data.pairing import listing
from ..rendering import render
from .predictor import Predictor

SIGNATURE = "rgbd_sod"


def plan(photos: Path, depth: Path | None, output: Path, use_depth: bool) -> tuple[dict[Sample, Path], list[str]]:
    """Return where each sample's picture goes, and what is wrong with the files that get none."""
    if not photos.is_dir():
        sample = Sample(photos.stem, photos, depth if use_depth else None)
        target = output / f"{sample.name}.png" if output.is_dir() or not output.suffix else output
        if target.suffix.lower() != ".png":
            raise ValueError(f"{output}: the output must be a .png file or a folder")
        _refuse_overlap([target], [photos, depth])
        _refuse_foreign([target])
        return {sample: target}, []

    folders = Folders(photos, depth) if depth else find_folders(photos, use_depth=use_depth)
    _refuse_overlap([output], [Path(place) for place in (folders.photos, folders.depth, folders.masks) if place])
    samples, problems = match_samples(folders, use_depth=use_depth, use_masks=False)
    if not samples and not problems:
        raise ValueError(f"no images in {photos}")
    # Many file systems ignore letter case.
    spellings = Counter(sample.name.casefold() for sample in samples)
    problems += [
        f"{s.photo}: another photo has the same name but for case" for s in samples if spellings[s.name.casefold()] > 1
    ]
    targets = {sample: output / f"{sample.name}.png" for sample in samples if spellings[sample.name.casefold()] == 1}
    _refuse_overlap(targets.values(), [path for sample in samples for path in (sample.photo, sample.depth)])
    _refuse_foreign(targets.values())
    return targets, problems


def _refuse_overlap(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    taken = {identity(path) for path in inputs if path and path.exists()}
    for path in outputs:
        if path.exists() and identity(path) in taken:
            raise ValueError(f"{path} is an input, and writing there could overwrite it. Choose another output")


def _refuse_foreign(outputs: Iterable[Path]) -> None:
    """Only our own earlier pictures may be replaced: a file of the same name might be someone's mask."""

    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(128)
        return not start or f"Software\0{SIGNATURE}".encode() in start

    if foreign := [path for path in outputs if path.exists() and not is_ours(path)]:
        raise FileExistsError(
            f"not overwriting what rgbd-sod did not write: {listing(foreign, 3)}. Choose another output"
        )


def write_pictures(
    predictor: Predictor,
    targets: dict[Sample, Path],
    *,
    style: str,
    threshold: float,
    batch_size: int | None,
    stretch_depth: bool,
) -> tuple[list[Path], list[str]]:
    """Return the files written, and the error for each input that could not be read."""
    written, problems, signed = [], [], PngInfo()
    signed.add_text("Software", SIGNATURE)
    results = predictor.results(((s.photo, s.depth) for s in targets), batch_size, stretch_depth=stretch_depth)
    shown = tqdm(results, "predicting", len(targets), unit="image", disable=len(targets) == 1)
    for result, target in zip(shown, targets.values(), strict=True):
        if isinstance(result, Exception):
            problems.append(str(result))
            continue
        with replacing(target) as partial:
            render(result.pair.photo, result.saliency, style, threshold).save(
                partial, "PNG", compress_level=3, pnginfo=signed
            )
        written.append(target)
    return written, problems
