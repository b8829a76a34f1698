"""Make sure that a saved model will come back as the same network, and that a config fits its weights."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.ops import FrozenBatchNorm2d

from .._utils.checks import listing
from ..models.calling import agree, main_logits, probe_input, snapshot
from .provenance import origin_of
from .registry import ARCHITECTURES, build

# All alike in eval mode.
_BATCH_NORMS = (nn.modules.batchnorm._BatchNorm, FrozenBatchNorm2d)
_PROBE_SIZE = 64


def misfits(model: nn.Module, state: Mapping[str, Tensor]) -> str:
    """Say how a state differs from a model's in names or shapes; nothing if it doesn't."""
    # Frozen norms don't count batches, and nothing here reads the count.
    expected, given = (
        {key: value.shape for key, value in tensors.items() if not key.endswith("num_batches_tracked")}
        for tensors in (model.state_dict(), state)
    )
    problems = {
        "missing": [key for key in expected if key not in given],
        "unexpected": [key for key in given if key not in expected],
        "wrong shape": [key for key in given if key in expected and given[key] != expected[key]],
    }
    return "; ".join(f"{kind}: {listing(keys, 3)}" for kind, keys in problems.items() if keys)


def check_fit(model: nn.Module, state: Mapping[str, Tensor], source: object) -> None:
    if details := misfits(model, state):
        raise ValueError(f"{source}: the weights don't fit this architecture ({details})")


def load_strictly(model: nn.Module, state: Mapping[str, Tensor], source: object) -> None:
    """Like a strict `load_state_dict`, with a one-line error that names the file."""
    check_fit(model, state, source)
    model.load_state_dict({key: state.get(key, value) for key, value in model.state_dict().items()})


@torch.no_grad()
def check_rebuilds(model: Any) -> None:
    """Refuse a model that was changed after it was built, so that its name and options no longer describe it."""
    origin = origin_of(model)
    try:
        options = json.loads(json.dumps(origin.options))
    except (TypeError, ValueError) as error:
        raise ValueError(f"the options of {origin.architecture} can't be saved as JSON: {error}") from error
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.autocast("cpu", enabled=False):
        rebuilt = build(origin.architecture, options, pretrained_backbone=False).eval()
        rebuilt.input_size = model.input_size
        size = _PROBE_SIZE if ARCHITECTURES[origin.architecture].backbone else model.input_size
        difference = misfits(rebuilt, model.state_dict()) or _other_layers(model, rebuilt)
        difference = difference or _other_output(snapshot(model).cpu(), rebuilt, size)
    if difference:
        raise ValueError(
            f"this model is no longer a {origin.architecture} ({difference}), so it would not load as it is. "
            "Make the change in a class of your own, under @rgbd_sod.register_model"
        )


def _other_layers(model: nn.Module, rebuilt: nn.Module) -> str:
    expected = dict(rebuilt.named_modules(remove_duplicate=False))
    for name, module in model.named_modules():
        pair = (module, expected.get(name))
        if name in expected and type(pair[0]).__name__ != type(pair[1]).__name__:
            idle = all(isinstance(m, nn.Identity | nn.modules.dropout._DropoutNd) for m in pair)
            if not idle and not all(isinstance(m, _BATCH_NORMS) for m in pair):
                return f"{name} is {type(pair[0]).__name__}, not {type(pair[1]).__name__}"
    return ""


def _other_output(copy: nn.Module, rebuilt: nn.Module, size: int) -> str:
    for parameter in copy.parameters():
        if not parameter.any():  # a layer that starts at zero would hide all before it
            parameter.normal_(0, 0.05)
    load_strictly(rebuilt, copy.state_dict(), "the model")
    rgb, depth = probe_input(size)
    outputs = []
    for network in (copy, rebuilt):
        torch.default_generator.manual_seed(0)
        outputs.append(main_logits(network(rgb, depth), rgb))
    return "" if agree(*outputs) else "the same weights give another output"
