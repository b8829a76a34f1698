"""Treat our models and users' plain modules alike."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from .base import SaliencyModel


def unwrap(model: Any) -> Any:
    """Return the model inside DistributedDataParallel, AveragedModel or torch.compile."""
    while hasattr(model, "_orig_mod") or (hasattr(model, "module") and not hasattr(model, "input_size")):
        model = model._orig_mod if hasattr(model, "_orig_mod") else model.module
    if not isinstance(model, nn.Module) or not hasattr(model, "input_size"):
        raise ValueError(
            f"expected a model from create_model or a module with an input_size, got {type(model).__name__}"
        )
    return model


def placement(model: nn.Module) -> tuple[torch.device, torch.dtype]:
    parameter = next(model.parameters(), torch.empty(0))
    return parameter.device, parameter.dtype


def main_logits(outputs: Any, rgb: Tensor) -> Tensor:
    """Take what a model returned for `rgb`, and return its logits as B,1,H,W."""
    logits = outputs[0] if isinstance(outputs, list | tuple) and outputs else outputs
    if not isinstance(logits, Tensor) or logits.ndim != 4 or logits.shape[1] != 1:
        got = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise ValueError(f"a model must return logits shaped B,1,H,W, or a list that starts with them; got {got}")
    if logits.shape[2:] == rgb.shape[2:]:
        return logits
    return nn.functional.interpolate(logits, rgb.shape[2:], mode="bilinear")


def early_layers(model: nn.Module, count: int) -> list[nn.Module]:
    if isinstance(model, SaliencyModel):
        return model.early_layers(count)
    if count and not hasattr(model, "backbone"):
        raise ValueError(f"frozen_stages={count} needs a model with a `backbone`")
    return list(backbone_of(model).children())[:count]


def backbone_of(model: nn.Module) -> nn.Module:
    """The pretrained part; an empty module if the model names none."""
    backbone = getattr(model, "backbone", None)
    return backbone if isinstance(backbone, nn.Module) else nn.Module()


def in_eval_mode(model: nn.Module) -> nn.Module:
    """Return the model or, if any part is training, an eval-mode view of the same weights.

    Switching the model itself and back would race with other threads.
    """
    if not any(module.training for module in model.modules()):
        return model
    shared: list[object] = [*model.parameters(), *model.buffers()]
    return _copy_around(model, shared).eval()


def snapshot(model: nn.Module) -> nn.Module:
    """Return a float32 eval-mode copy."""
    with torch.inference_mode(False):
        return _copy_around(model, []).float().eval().requires_grad_(False)


def _copy_around(model: nn.Module, shared: list[object]) -> nn.Module:
    """Copy a model but for `shared`, its hooks, and any features that its last forward pass left on it."""
    for module in model.modules():
        shared += [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        shared += [value for value in vars(module).values() if isinstance(value, Tensor) and not value.is_leaf]
    # A hook that is a method of the model must move to the copy with it.
    kept = [item for item in shared if not isinstance(getattr(item, "__self__", None), nn.Module)]
    return copy.deepcopy(model, {id(item): item for item in kept})


def probe_input(size: int, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """A fixed batch of two for comparing networks. The second photo is dark, which takes a sidecar's other path."""
    generator = torch.Generator().manual_seed(0)
    coarse, fine = (torch.rand(2, 4, side, side, generator=generator) for side in (6, size))
    planes = 0.8 * nn.functional.interpolate(coarse, size, mode="bilinear") + 0.2 * fine
    planes[1, :3] *= 0.05
    return planes[:, :3].contiguous().to(device), planes[:, 3:].contiguous().to(device)


def agree(first: Tensor, second: Tensor) -> bool:
    """Whether two networks' logits differ by no more than float32 rounding."""
    scale = float(first.nan_to_num().abs().max())
    return torch.allclose(first, second, rtol=0, atol=1e-6 + 3e-4 * scale, equal_nan=True)
