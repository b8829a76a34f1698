"""Time `evaluate_maps` against PySODMetrics, from files: python examples/benchmarks/scoring.py MAPS MASKS"""

import sys
import warnings
from functools import partial

import cv2
import py_sod_metrics
from timing import seconds

import rgbd_sod
from rgbd_sod.data.folders import find_maps

maps, masks = sys.argv[1:]
warnings.filterwarnings("ignore", "This class will be removed")


def reference(weighted_f):
    kinds = ["Smeasure", "Emeasure", "Fmeasure", "MAE"] + ["WeightedFmeasure"] * weighted_f
    metrics = [getattr(py_sod_metrics, kind)() for kind in kinds]
    for files in find_maps(maps, masks).values():
        grey, mask = (cv2.imread(str(files[role]), cv2.IMREAD_GRAYSCALE) for role in ("map", "mask"))
        for metric in metrics:
            metric.step(grey, mask)
    return [metric.get_results() for metric in metrics]


for weighted_f in (True, False):
    theirs = seconds(partial(reference, weighted_f))
    ours = seconds(partial(rgbd_sod.evaluate_maps, maps, masks, weighted_f=weighted_f))
    print(f"{weighted_f=}: PySODMetrics {theirs:.2f} s, rgbd_sod {ours:.2f} s, {theirs / ours:.1f} times as fast")
