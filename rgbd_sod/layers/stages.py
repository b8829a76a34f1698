"""Split a timm network into the stages that end at its feature levels."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn

from .basic import conv_block

LEVELS = 5
DETAIL_WIDTH = 32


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


class Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.order)


def missing_level(stages: Stages, inputs: int = 3) -> nn.Module | None:
    """A convolution that supplies the level at stride 2, for a backbone that starts at stride 4."""
    return conv_block(inputs, DETAIL_WIDTH, stride=2) if len(stages) < LEVELS else None


def split_stages(network: Any, *, finest: bool = False) -> Stages:
    """Return the coarsest five levels of a timm network, or the finest five; or its four at strides 4 to 32."""
    name = network.pretrained_cfg.get("architecture", type(network).__name__)
    info = list(getattr(network, "feature_info", []))
    info = info[:LEVELS] if finest else info[-LEVELS:]
    strides = [level["reduction"] for level in info]
    if strides not in ([4, 8, 16, 32], [2, 4, 8, 16, 32], [1, 2, 4, 8, 16] if finest else None):
        raise ValueError(
            f"backbone {name} can't be used: four or five feature levels are needed, each half the size of the "
            f"last, down to stride 32. Its levels have strides {strides}"
        )
    channels_trail = getattr(network, "output_fmt", None) == "NHWC"
    _use_stock_norms(network)
    ends = [level["module"] for level in info]
    stages: list[nn.Module] = []
    pending: OrderedDict[str, nn.Module] = OrderedDict()
    for path, module in _chain(network, ends):
        pending[path.replace(".", "_")] = module
        if path in ends:
            stages.append(nn.Sequential(pending | ({"to_nchw": Permute(0, 3, 1, 2)} if channels_trail else {})))
            pending = OrderedDict({"to_nhwc": Permute(0, 2, 3, 1)} if channels_trail else {})
    split = Stages(stages, [level["num_chs"] for level in info], strides)
    if len(stages) != len(info) or not _matches(split, network, ends[-1]):
        raise ValueError(f"backbone {name} can't be used: its layers don't simply run one after another, at any size")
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
    image = torch.linspace(-1, 1, 3 * 32 * 64).view(1, 3, 32, 64).to(parameter)
    expected: list[Tensor] = []
    was_training = network.training
    hook = network.get_submodule(last).register_forward_hook(lambda _m, _i, out: expected.append(out.clone()))
    try:
        network.eval().forward_features(image)
        levels = stages(image)
        same = torch.allclose(levels[-1].flatten().sort().values, expected[0].flatten().sort().values)  # any layout
        return same and [level.shape[1] for level in levels] == stages.widths
    except (RuntimeError, ValueError, TypeError, AssertionError, NotImplementedError):
        return False
    finally:
        hook.remove()
        network.train(was_training)
