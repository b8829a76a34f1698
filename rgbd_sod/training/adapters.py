"""Low-rank adapters: train two thin layers beside a large one, then merge them into it.

They run as a side path and never form the large weight's gradient, which is a third of a training step.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear

Layer = nn.Linear | nn.Conv2d | nn.Conv3d


class LowRank(nn.Module):
    """`base(x) + up(down(x))`."""

    def __init__(self, base: Layer, rank: int) -> None:
        super().__init__()
        self.base = base.requires_grad_(False)
        kind: Any = type(base)
        outputs, inputs = base.weight.shape[:2]
        common = {"bias": False, "device": base.weight.device, "dtype": base.weight.dtype}
        if isinstance(base, nn.Linear):
            self.down, self.up = kind(inputs, rank, **common), kind(rank, outputs, **common)
        else:
            self.down = kind(inputs, rank, base.kernel_size, base.stride, base.padding, base.dilation, **common)
            self.up = kind(rank, outputs, 1, **common)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x).add_(self.up(self.down(x)))

    @torch.no_grad()
    def merged(self) -> Layer:
        self.base.weight += (self.up.weight.flatten(1) @ self.down.weight.flatten(1)).view(self.base.weight.shape)
        return self.base.requires_grad_(True)


def add_adapters(root: nn.Module, rank_for: Callable[[str, Layer], int]) -> None:
    """Adapt each dense layer under `root` at the rank that `rank_for(name, layer)` gives; 0 leaves it as it is."""
    for name, layer in list(root.named_modules()):
        # Multi-head attention reads its output layer's weight without calling the layer.
        plain = not isinstance(layer, NonDynamicallyQuantizableLinear) and getattr(layer, "groups", 1) == 1
        if name and isinstance(layer, Layer) and plain and getattr(layer, "padding_mode", "zeros") == "zeros":
            rank = rank_for(name, layer)
            if 0 < rank < min(layer.weight.flatten(1).shape):
                root.set_submodule(name, LowRank(layer, rank))


def merge_adapters(root: nn.Module) -> None:
    """Fold every adapter into its layer, leaving the plain architecture."""
    for name, module in list(root.named_modules()):
        if isinstance(module, LowRank):
            root.set_submodule(name, module.merged())
