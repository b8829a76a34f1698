"""What a model costs to run: the optional columns of a comparison."""

import statistics
import time
from collections.abc import Collection
from typing import Any

import numpy as np

from ..inference.predictor import Predictor

_TIMED_SECONDS, _FEWEST_CALLS = 1.0, 3


def measure_costs(predictor: Predictor, model: Any, wanted: Collection[str]) -> dict[str, float]:
    """Parameters and FLOPs need the model itself, so a `Predictor` alone has only a speed."""
    costs = {}
    if "parameters" in wanted and model is not None:
        costs["parameters"] = sum(parameter.numel() for parameter in model.parameters()) / 1e6
    if "flops" in wanted and model is not None:
        costs["flops"] = count_flops(model) / 1e9
    if "speed" in wanted:
        costs["speed"] = 1 / _seconds_per_image(predictor)
    return costs


def count_flops(model: Any) -> int:
    """For one image at the input size, in convolutions and matrix products. A multiply-add counts as two."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    from ..models.calling import in_eval_mode, placement, probe_input

    inputs = [x[:1].to(*placement(model)) for x in probe_input(model.input_size)]
    # The counter knows attention only in its plain form, and can't follow modules without autograd.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        in_eval_mode(model)(*inputs)
    return counter.get_total_flops()


def _seconds_per_image(predictor: Predictor) -> float:
    """The median time of the network alone, at batch 1."""
    rng, size = np.random.default_rng(0), predictor.input_size
    inputs = [rng.random((1, channels, size, size), np.float32) for channels in (3, 1)]
    times: list[float] = []
    predictor.engine(*inputs)
    while len(times) < _FEWEST_CALLS or sum(times) < _TIMED_SECONDS:
        start = time.perf_counter()
        predictor.engine(*inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times)
