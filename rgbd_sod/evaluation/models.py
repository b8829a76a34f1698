"""Score a model on a data set. With an exported file, this needs no torch."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from tqdm import tqdm

from .._utils.checks import PathLike
from .._utils.own_files import refuse_foreign, write_picture
from .._utils.threads import core_count, map_ahead
from ..data.folders import Data, find_samples
from ..data.masks import read_mask, resize_map, to_grey
from ..data.names import Names
from ..data.sample import Sample
from ..inference.predictor import Prediction, Predictor
from ..metrics import ImageScores, SaliencyMetrics, Scores, score_image

if TYPE_CHECKING:
    import torch


def evaluate(
    model: "torch.nn.Module | Predictor",
    data: Data,
    *,
    names: Names = None,
    use_depth: bool = True,
    stretch_depth: bool = False,
    weighted_f: bool = True,
    boundary_f: bool = False,
    save_maps: "PathLike | None" = None,
    batch_size: int | None = None,
    device: "str | torch.device | None" = None,
    precision: str = "fp32",
    distributed: bool = False,
    progress: bool = False,
) -> Scores:
    """Score a model's current weights on a data set, leaving the model as it is.

    Args:
        model: A model, or a `Predictor`, which keeps its own device and precision.
        data: A data set's folder, explicit `Folders`, or a list of either.
        names: Score only these images: a list, or a text file with one on each line.
        use_depth: False says that there is no depth, or ignores it.
        stretch_depth: Accept depth of another shape than the photo's, as the same view.
        weighted_f: False leaves out weighted F, the slowest metric.
        boundary_f: Also compute boundary F.
        save_maps: A folder for the maps as they were scored: 8-bit PNGs with their masks' names and sizes.
        batch_size: The default is 1 on a CPU and 8 on a GPU.
        device: Where to run; the default is the model's.
        precision: "fp32", "bf16", "fp16" or "auto".
        distributed: Share the images among the processes that `torchrun` started. Every one must make this call,
            and each gets the scores for all the images.
        progress: Show a progress bar.
    """
    samples = find_samples(data, names=names, use_depth=use_depth)
    if len({sample.place for sample in samples}) < len(samples):
        raise ValueError("the same data set is given more than once, which would count its images twice")
    targets = {} if save_maps is None else map_paths(samples, Path(save_maps))
    predictor = model if isinstance(model, Predictor) else Predictor(model, device=device, precision=precision)

    def score(item: tuple[Sample, Prediction | Exception]) -> tuple[ImageScores, np.ndarray, bool]:
        sample, result = item
        if isinstance(result, Exception):
            raise result
        mask = read_mask(sample.mask, result.pair.stored_photo)
        grey = resize_map(to_grey(result.saliency), mask.shape)
        if targets:
            write_picture(targets[sample], Image.fromarray(grey))
        return *score_image(grey, mask, sample.name, weighted_f, boundary_f), result.had_depth

    def score_share(rank: int, world: int) -> tuple[SaliencyMetrics, bool]:
        share, metrics, used_depth = samples[rank::world], SaliencyMetrics(weighted_f, boundary_f), False
        results = predictor.results(((s.photo, s.depth) for s in share), batch_size, stretch_depth=stretch_depth)
        shown = tqdm(results, "evaluating", len(share), unit="image", disable=rank > 0 or not progress)
        for scores, curves, had_depth in map_ahead(score, zip(share, shown, strict=True), ahead=core_count()):
            metrics.add(scores, curves)
            used_depth |= had_depth
        return metrics, used_depth

    if distributed:
        from .._utils.processes import choose_device, process_group, rank_and_world, together

        with process_group(choose_device(predictor.engine.device)):
            shares = together(lambda: score_share(*rank_and_world()))
    else:
        shares = [score_share(0, 1)]
    total = SaliencyMetrics(weighted_f, boundary_f)
    for metrics, _ in shares:
        total.merge(metrics)
    total.images = [shares[i % len(shares)][0].images[i // len(shares)] for i in range(len(samples))]
    return replace(total.compute(), used_depth=any(used for _, used in shares))


def map_paths(samples: list[Sample], folder: Path) -> dict[Sample, Path]:
    """Where each sample's map goes. Other toolboxes look for it under its mask's name."""
    targets = {s: (folder / s.name).with_name(f"{(s.mask or s.photo).stem}.png") for s in samples}
    if len(set(targets.values())) < len(samples):
        raise ValueError(f"two images have the same name, so their maps can't both be saved in {folder}")
    refuse_foreign(targets.values())
    return targets
