"""Run one 2D backbone on a photo and its depth."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .basic import fast_layout
from .stages import Stages


def shared_streams(
    stages: Stages, photo: Tensor, depth: Tensor, exchanges: Sequence[nn.Module | None] = ()
) -> list[tuple[Tensor, ...]]:
    """Run both streams through the same weights, as one batch, and return each level as (photo, depth).

    Each of `exchanges` takes that batch after its stage and may mix the streams.
    """
    x = fast_layout(torch.cat([photo, depth]))
    levels = []
    for index, stage in enumerate(stages):
        x = stage(x)
        if index < len(exchanges) and (exchange := exchanges[index]) is not None:
            x = exchange(x)
        levels.append(split_streams(x))
    return levels


def split_streams(x: Tensor) -> tuple[Tensor, ...]:
    return x.unflatten(0, (2, -1)).unbind()
