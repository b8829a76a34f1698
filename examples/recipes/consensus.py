"""Masks that several teachers agree on.

A lone teacher mostly errs by taking in too much, such as a pedestal or a shelf, and a student learns those
errors. Different teachers seldom make the same one.
"""

import numpy as np
from scipy.ndimage import maximum_filter

import rgbd_sod
from rgbd_sod._utils.processes import choose_device

# Each is a model, an input size, and whether it sees the image mirrored.
VIEWS = (
    ("sidecar_dinov2s.duts_nlpr_v2", 320, False),
    ("sidecar_dinov2s.duts_nlpr_v2", 224, True),
    ("sidecar_mnv3.duts_nlpr_v2", 224, False),
    ("sidecar_mnv3.duts_nlpr_v2", 224, True),
)
# A view vetoes a pixel only if it sees nothing this near, so that a coarse view doesn't wear away edges.
REACH = 7
VETO_BELOW = 0.3


def agree(maps):
    unopposed = np.min([maximum_filter(saliency, 2 * REACH + 1) for saliency in maps], axis=0) >= VETO_BELOW
    return np.mean(maps, axis=0) * unopposed


class Consensus:
    """Stands in for a `Predictor` as a teacher."""

    def __init__(self):
        models = ((rgbd_sod.create_model(name, input_size=size), mirrored) for name, size, mirrored in VIEWS)
        self.views = [
            (rgbd_sod.Predictor(model, device=choose_device(), precision="fp32"), np.s_[:, :: -1 if mirrored else 1])
            for model, mirrored in models
        ]

    def stream(self, pairs, stretch_depth):
        for photo, depth in pairs:
            pair = rgbd_sod.read_pair(photo, depth, stretch_depth=stretch_depth)
            yield agree([predictor(pair.photo[view], pair.depth[view])[view] for predictor, view in self.views])
