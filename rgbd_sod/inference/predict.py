"""One prediction from a model's current weights."""

import numpy as np
import torch
from torch import nn

from ..data.decode import Source
from ..data.pair import read_pair
from ..models.calling import in_eval_mode, main_logits, placement, unwrap
from .probabilities import probabilities


@torch.no_grad()
def predict(
    model: nn.Module,
    image: Source,
    depth_map: "Source | None" = None,
    *,
    channel_order: str = "rgb",
    stretch_depth: bool = False,
) -> np.ndarray:
    """Return float32 H,W probabilities at the photo's size. For many images, `Predictor` is faster.

    Args:
        model: It is run with its current weights, and its mode, device and dtype are left alone.
        image: The photo: a path, a Pillow image, an array or a tensor.
        depth_map: Its depth in any unit, likewise, or None if there is none.
        channel_order: "bgr" for an array from OpenCV.
        stretch_depth: Accept depth of another shape than the photo's, as the same view.
    """
    network = unwrap(model)
    pair = read_pair(image, depth_map, channel_order=channel_order, stretch_depth=stretch_depth)
    device, dtype = placement(network)
    rgb, depth = (torch.from_numpy(planes)[None].to(device, dtype) for planes in pair.resized(network.input_size))
    logits = main_logits(in_eval_mode(network)(rgb, depth), rgb)
    return probabilities(logits[0, 0].float().cpu().numpy(), pair)
