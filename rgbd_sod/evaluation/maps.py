"""Score saved saliency maps. This needs no torch."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from .._utils.checks import PathLike
from .._utils.threads import core_count, map_ahead
from ..data.folders import find_maps
from ..data.layout import Folders
from ..data.masks import read_map, read_mask, resize_map
from ..data.names import Names
from ..metrics import ImageScores, SaliencyMetrics, Scores, score_image


def evaluate_maps(
    maps: PathLike,
    masks: "PathLike | Folders",
    *,
    names: Names = None,
    weighted_f: bool = True,
    boundary_f: bool = False,
    progress: bool = False,
) -> Scores:
    """Score a folder of maps against their masks, on all cores.

    Args:
        maps: The folder of grey saliency maps, named as the masks are.
        masks: The folder of masks, or a data set that has one.
        names: Score only these images: a list, or a text file with one on each line.
        weighted_f: False leaves out weighted F, which takes most of the time.
        boundary_f: Also compute boundary F.
        progress: Show a progress bar.
    """

    def score(row: tuple[str, dict[str, Path]]) -> tuple[ImageScores, np.ndarray]:
        name, files = row
        mask = read_mask(files["mask"])
        return score_image(resize_map(read_map(files["map"]), mask.shape), mask, name, weighted_f, boundary_f)

    rows = find_maps(maps, masks, names)
    metrics = SaliencyMetrics(weighted_f, boundary_f)
    results = map_ahead(score, rows.items(), ahead=4 * core_count())
    for result in tqdm(results, "scoring", len(rows), unit="image", disable=not progress):
        metrics.add(*result)
    return metrics.compute()
