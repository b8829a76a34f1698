"""Score saved saliency maps. This needs no torch."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from .._utils.threads import core_count, map_ahead
from ..data.folders import find_maps
from ..data.masks import read_map, read_mask, resize_map
from ..data.pairing import Names, PathLike
from ..metrics import ImageScores, SaliencyMetrics, Scores, score_image


def evaluate_maps(
    maps: PathLike, masks: PathLike, *, names: Names = None, weighted_f: bool = True, progress: bool = False
) -> Scores:
    """Score a folder of maps against a folder of masks, on all cores.

    Weighted F takes most of the time; `weighted_f=False` leaves it out.
    """

    def score(row: tuple[str, dict[str, Path]]) -> tuple[ImageScores, np.ndarray]:
        name, files = row
        mask = read_mask(files["mask"])
        return score_image(resize_map(read_map(files["map"]), mask.shape), mask, name, weighted_f)

    rows = find_maps(maps, masks, names)
    metrics = SaliencyMetrics(weighted_f)
    results = map_ahead(score, rows.items(), ahead=4 * core_count())
    for result in tqdm(results, "scoring", len(rows), unit="image", disable=not progress):
        metrics.add(*result)
    return metrics.compute()
