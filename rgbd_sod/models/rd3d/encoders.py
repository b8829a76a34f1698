"""RD3D's encoder, and those that its paper compares it with."""

import copy

import torch
from torch import Tensor, nn

from ...layers.basic import fast_layout
from ...layers.stages import LEVELS, Stages
from .inflate import inflate


@torch.no_grad()
def inflate_stages(stages: Stages, name: str) -> Stages:
    """Return the 3D encoder, having checked that it starts out as the 2D one on each slice."""
    advice = "Choose another, or a 2D encoder such as encoder='siamese'"
    if len(stages) < LEVELS:
        raise ValueError(f"backbone {name} can't be used: the 3D encoder needs five feature levels. {advice}")
    inflated, parameter = inflate(stages), next(stages.parameters())
    if parameter.is_meta:
        return inflated
    slices = torch.linspace(-9, 9, 2 * 3 * 32 * 32).sin().view(2, 3, 32, 32).to(parameter)
    try:
        ours, flat = inflated.eval()(slices.view(1, 6, 32, 32))[-1].flatten(), stages.eval()(slices)[-1].flatten()
        works = bool((ours - flat).norm() <= 0.02 * flat.norm())
    except RuntimeError:
        works = False
    if not works:
        raise ValueError(f"backbone {name} can't be used: it splits or joins channels, which has no 3D form. {advice}")
    return inflated.train()


class SeparateStreams(nn.Module):
    """Two copies of a backbone that start equal and learn apart."""

    def __init__(self, stages: Stages) -> None:
        super().__init__()
        self.photo, self.depth = stages, copy.deepcopy(stages)

    def forward(self, photo: Tensor, depth: Tensor) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.photo(fast_layout(photo)), self.depth(fast_layout(depth)), strict=True))


@torch.no_grad()
def add_depth_channel(network: nn.Module) -> None:
    """Give the first convolution a fourth input, which starts as the mean of the three for colour."""
    first = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
    first.weight = nn.Parameter(torch.cat([first.weight, first.weight.mean(1, keepdim=True)], dim=1))
    first.in_channels += 1
