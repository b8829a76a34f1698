"""Split a timm network into the stages that end at its feature levels."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn

LEVELS = 5


class Stages(nn.ModuleList):
    """Stages that run one after another, with the width and stride of what each returns."""

    def __init__(self, stages: list[nn.Module], widths: list[int], strides: list[int]) -> None:
        super().__init__(stages)
        self.widths, self.strides = widths, strides

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = []
        for stage in self:
            x = stage(x)
            levels.append(x)
        return levels


def split_stages(network: Any, *, finest: bool = False) -> Stages:
    """Return the coarsest five levels of a timm network, or the finest five."""
    name = network.pretrained_cfg.get("architecture", type(network).__name__)
    info = list(getattr(network, "feature_info", []))
    info = info[:LEVELS] if finest else info[-LEVELS:]
    strides = [level["reduction"] for level in info]
    if len(info) < LEVELS or strides != [strides[0] * 2**level for level in range(LEVELS)]:
        raise ValueError(
            f"backbone {name} can't be used: five feature levels are needed, each half the size of the last, "
            f"and its levels have strides {strides}"
        )
    _use_stock_norms(network)
    ends = [level["module"] for level in info]
    stages: list[nn.Module] = []
    pending: OrderedDict[str, nn.Module] = OrderedDict()
    for path, module in _chain(network, ends):
        pending[path.replace(".", "_")] = module
        if path in ends:
            stages.append(nn.Sequential(pending))
            pending = OrderedDict()
    split = Stages(stages, [level["num_chs"] for level in info], strides)
    if len(stages) != LEVELS or not _matches(split, network, ends[-1]):
        raise ValueError(f"backbone {name} can't be used: its layers don't simply run one after another")
    return split


def _use_stock_norms(network: nn.Module) -> None:
    """Split timm's norm-and-activation layers, whose activation PyTorch's SyncBatchNorm conversion would drop."""
    for name, fused in list(network.named_modules()):
        if isinstance(fused, BatchNormAct2d):
            norm = nn.BatchNorm2d(fused.num_features, fused.eps, fused.momentum, device=fused.weight.device)
            norm.load_state_dict({key: fused.state_dict()[key] for key in norm.state_dict()}, assign=True)
            network.set_submodule(name, nn.Sequential(OrderedDict(norm=norm, act=fused.act)))


def _chain(module: nn.Module, ends: list[str], prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    for name, child in module.named_children():
        if any(end.startswith(f"{prefix}{name}.") for end in ends):
            yield from _chain(child, ends, f"{prefix}{name}.")
        else:
            yield prefix + name, child


@torch.no_grad()
def _matches(stages: Stages, network: Any, last: str) -> bool:
    """Check on a small image that the split computes what the network does."""
    parameter = next(network.parameters())
    if parameter.is_meta:
        return True
    image = torch.linspace(-1, 1, 3 * 32 * 32).view(1, 3, 32, 32).to(parameter)
    expected: list[Tensor] = []
    was_training = network.training
    hook = network.get_submodule(last).register_forward_hook(lambda _m, _i, out: expected.append(out.clone()))
    try:
        network.eval().forward_features(image)
        levels = stages(image)
        return [level.shape[1] for level in levels] == stages.widths and torch.allclose(levels[-1], expected[0])
    except (RuntimeError, TypeError, AssertionError, NotImplementedError):
        return False
    finally:
        hook.remove()
        network.train(was_training)
