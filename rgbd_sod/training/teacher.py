"""Masks from a teacher model, for photos that have none."""

from dataclasses import replace
from pathlib import Path

from PIL import ExifTags, Image
from tqdm import tqdm

from .._utils.atomic import replacing
from ..data.sample import Sample
from ..inference.predictor import Predictor


def with_mask_paths(samples: list[Sample], folder: Path) -> list[Sample]:
    """Point each sample that has no mask at the file in `folder` that the teacher's will be in."""
    sources = {parent: n for n, parent in enumerate(dict.fromkeys(s.photo.parent for s in samples if s.mask is None))}
    return [
        sample
        if sample.mask
        else replace(sample, mask=folder / str(sources[sample.photo.parent]) / f"{sample.name}.png")
        for sample in samples
    ]


def write_missing_masks(teacher: Predictor, samples: list[Sample], stretch_depth: bool, progress: bool) -> None:
    """Write the teacher's mask wherever a sample's file doesn't exist yet."""
    missing = [(sample, sample.mask) for sample in samples if sample.mask and not sample.mask.exists()]
    maps = teacher.stream(((sample.photo, sample.depth) for sample, _ in missing), stretch_depth=stretch_depth)
    upright = Image.Exif()
    upright[ExifTags.Base.Orientation] = 1  # says that the mask doesn't turn with a tagged photo
    for (_, path), saliency in zip(tqdm(missing, "labelling", unit="image", disable=not progress), maps, strict=True):
        with replacing(path) as partial:
            Image.fromarray(saliency > 0.5).save(partial, exif=upright)
