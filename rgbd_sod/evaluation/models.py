"""Score a model on a data set."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from .._utils.processes import gather, process_group, rank_and_world
from .._utils.threads import core_count, map_ahead
from ..data.folders import Data, Sample, find_samples
from ..data.masks import read_mask, resize_map, to_grey
from ..data.pairing import Names
from ..inference.predictor import Prediction, Predictor
from ..metrics import ImageScores, SaliencyMetrics, Scores, score_image


def evaluate(
    model: nn.Module | Predictor,
    data: Data,
    *,
    names: Names = None,
    use_depth: bool = True,
    stretch_depth: bool = False,
    weighted_f: bool = True,
    batch_size: int | None = None,
    device: str | torch.device | None = None,
    precision: str = "fp32",
    distributed: bool = False,
    progress: bool = False,
) -> Scores:
    """Score a model's current weights on a data set, leaving the model as it is.

    With `distributed`, every process that `torchrun` started must make this call. They share the images,
    and each gets the scores for all of them.
    """
    samples = find_samples(data, names=names, use_depth=use_depth)
    if len({sample.place for sample in samples}) < len(samples):
        raise ValueError("the same data set is given more than once, which would count its images twice")
    predictor = model if isinstance(model, Predictor) else Predictor(model, device=device, precision=precision)

    def score_share(rank: int, world: int) -> tuple[SaliencyMetrics, bool]:
        share = samples[rank::world]
        results = predictor.results(((s.photo, s.depth) for s in share), batch_size, stretch_depth=stretch_depth)
        shown = tqdm(results, "evaluating", len(share), unit="image", disable=rank > 0 or not progress)
        return _score(zip(share, shown, strict=True), weighted_f)

    if not distributed:
        metrics, used_depth = score_share(0, 1)
        return replace(metrics.compute(), used_depth=used_depth)
    with process_group(predictor.engine.device):
        try:
            own: object = score_share(*rank_and_world())
        except (OSError, ValueError) as error:
            own = error  # shared, so that no process is left waiting
        shares = gather(own)
    metrics = SaliencyMetrics(weighted_f)
    for share_metrics, _ in shares:
        metrics.merge(share_metrics)
    metrics.images = [shares[i % len(shares)][0].images[i // len(shares)] for i in range(len(samples))]
    return replace(metrics.compute(), used_depth=any(used for _, used in shares))


def _score(results: Iterable[tuple[Sample, Prediction | Exception]], weighted_f: bool) -> tuple[SaliencyMetrics, bool]:
    def score(item: tuple[Sample, Prediction | Exception]) -> tuple[ImageScores, np.ndarray, bool]:
        sample, result = item
        if isinstance(result, Exception):
            raise result
        if np.isnan(result.saliency).any():
            raise ValueError(f"the model gave NaN for {sample.photo}: its weights have diverged")
        mask = read_mask(sample.mask, result.pair.stored_photo)
        grey = resize_map(to_grey(result.saliency), mask.shape)
        return *score_image(grey, mask, sample.name, weighted_f), result.had_depth

    metrics, used_depth = SaliencyMetrics(weighted_f), False
    scored: Iterator[tuple[ImageScores, np.ndarray, bool]] = map_ahead(score, results, ahead=core_count())
    for scores, curves, had_depth in scored:
        metrics.add(scores, curves)
        used_depth |= had_depth
    return metrics, used_depth
