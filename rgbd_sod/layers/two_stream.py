"""Ways to run a 2D backbone on a photo and its depth."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from .basic import channels_last
from .stages import Stages


def shared_streams(
    stages: Stages, photo: Tensor, depth: Tensor, exchanges: Iterable[nn.Module | None] = ()
) -> list[tuple[Tensor, ...]]:
    """Run both streams through the same weights, as one batch, and return each level as (photo, depth).

    Each of `exchanges` takes that batch after its stage and may mix the streams.
    """
    x = channels_last(torch.cat([photo, depth]))
    exchanges = iter(exchanges)
    levels = []
    for stage in stages:
        x = stage(x)
        if (exchange := next(exchanges, None)) is not None:
            x = exchange(x)
        levels.append(split_streams(x))
    return levels


def split_streams(x: Tensor) -> tuple[Tensor, ...]:
    return x.unflatten(0, (2, -1)).unbind()


class SeparateStreams(nn.Module):
    """Two copies of a backbone that start equal and learn apart."""

    def __init__(self, stages: Stages) -> None:
        super().__init__()
        self.photo, self.depth = stages, copy.deepcopy(stages)

    def forward(self, photo: Tensor, depth: Tensor) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.photo(channels_last(photo)), self.depth(channels_last(depth)), strict=True))


@torch.no_grad()
def add_depth_channel(network: nn.Module) -> None:
    """Give the first convolution a fourth input, which starts as the mean of the three for colour."""
    first = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
    first.weight = nn.Parameter(torch.cat([first.weight, first.weight.mean(1, keepdim=True)], dim=1))
    first.in_channels += 1
