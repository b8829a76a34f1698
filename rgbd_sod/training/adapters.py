"""Low-rank adapters: train two thin layers beside a large one, then merge them into it.

They run as a side path and never form the large weight's gradient, which is a third of a training step.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Layer = nn.Linear | nn.Conv2d | nn.Conv3d


class LowRank(nn.Module):
    """`base(x) + up(down(x))`. With `alone`, the factors approximate the weight and take its place."""

    def __init__(self, base: Layer, rank: int, alone: bool = False) -> None:
        super().__init__()
        self.base, self.alone = base.requires_grad_(False), alone
        kind: Any = type(base)
        outputs, inputs = base.weight.shape[:2]
        common = {"device": base.weight.device, "dtype": base.weight.dtype}
        has_bias = alone and base.bias is not None
        if isinstance(base, nn.Linear):
            self.down = kind(inputs, rank, bias=False, **common)
            self.up = kind(rank, outputs, bias=has_bias, **common)
        else:
            geometry = (base.kernel_size, base.stride, base.padding, base.dilation)
            self.down = kind(inputs, rank, *geometry, bias=False, **common)
            self.up = kind(rank, outputs, 1, bias=has_bias, **common)
        nn.init.zeros_(self.up.weight)
        if alone:
            self._approximate_base(rank)

    @torch.no_grad()
    def _approximate_base(self, rank: int) -> None:
        left, strengths, right = torch.svd_lowrank(self.base.weight.flatten(1), q=rank)
        self.up.weight.copy_((left * strengths.sqrt()).view(self.up.weight.shape))
        self.down.weight.copy_((right * strengths.sqrt()).T.reshape(self.down.weight.shape))
        if self.base.bias is not None:
            self.up.bias.copy_(self.base.bias)

    def forward(self, x: Tensor) -> Tensor:
        change = self.up(self.down(x))
        return change if self.alone else self.base(x).add_(change)

    @torch.no_grad()
    def merged(self) -> Layer:
        change = (self.up.weight.flatten(1) @ self.down.weight.flatten(1)).view(self.base.weight.shape)
        self.base.weight.copy_(change if self.alone else self.base.weight + change)
        if self.up.bias is not None and self.base.bias is not None:
            self.base.bias.copy_(self.up.bias)
        return self.base.requires_grad_(True)


def add_adapters(root: nn.Module, rank_for: Callable[[str, Layer], int], alone: bool = False) -> None:
    """Adapt each dense layer under `root` at the rank that `rank_for(name, layer)` gives; 0 leaves it as it is."""
    adapted = {id(part) for module in root.modules() if isinstance(module, LowRank) for part in module.children()}
    for name, layer in list(root.named_modules()):
        if isinstance(layer, Layer) and getattr(layer, "groups", 1) == 1 and id(layer) not in adapted:
            rank = rank_for(name, layer)
            if 0 < rank < min(layer.weight.flatten(1).shape):
                root.set_submodule(name, LowRank(layer, rank, alone))


def merge_adapters(root: nn.Module) -> None:
    """Fold every adapter into its layer, leaving the plain architecture."""
    for name, module in list(root.named_modules()):
        if isinstance(module, LowRank):
            root.set_submodule(name, module.merged())
