"""The batch for each training step, as a pure function of the seed and the step.

That is what lets a resumed run, on any number of workers, see exactly what an unbroken one would.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset

from ..data.dataset import Item, Transform
from .recipes import Recipe
from .sources import Files, Items, seeded, transformed


class Unreadable(NamedTuple):
    """Returned, not raised: from a worker, the error's one line would be buried in a traceback."""

    sample: int
    error: Exception


def seed_for(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng((seed, epoch)).permutation(count)


class Batches(Dataset["Item | Unreadable"]):
    """Item `step` is one process's share of that step's batch."""

    def __init__(
        self, source: Files | Items, recipe: Recipe, size: int, transform: Transform | None, rank: int, world: int
    ) -> None:
        if recipe.batch_size % (world * recipe.accumulation):
            raise ValueError(
                f"batch_size={recipe.batch_size} is the total for one step, so it must divide among "
                f"{world} process(es) times accumulation={recipe.accumulation}"
            )
        self.source, self.recipe, self.transform, self.rank, self.world = source, recipe, transform, rank, world
        self.sizes = recipe.sizes or (size,)
        self.steps_per_batch = len(self.sizes) if recipe.size_order == "each" else 1
        self.steps_per_epoch = -(-len(source) // recipe.batch_size) * self.steps_per_batch

    def __len__(self) -> int:
        return self.recipe.steps or self.recipe.epochs * self.steps_per_epoch

    def size_at(self, step: int) -> int:
        if self.recipe.size_order == "each":
            return self.sizes[step % len(self.sizes)]
        return self.sizes[step * len(self.sizes) // len(self)]

    def seen_within(self, steps: int) -> np.ndarray:
        """The indices of the samples that the first steps train on."""
        return _order(self.recipe.seed, 0, len(self.source))[
            : -(-steps // self.steps_per_batch) * self.recipe.batch_size
        ]

    def __getitem__(self, step: int) -> "Item | Unreadable":
        first, items = step // self.steps_per_batch * self.recipe.batch_size, []
        for position in range(first + self.rank, first + self.recipe.batch_size, self.world):
            epoch, place = divmod(position, len(self.source))
            index = int(_order(self.recipe.seed, epoch, len(self.source))[place])
            try:
                with seeded(seed_for(self.recipe.seed, position)):
                    items.append(transformed(self.source.load(index, self.size_at(step)), self.transform))
                if items[-1][0].shape != items[0][0].shape:
                    raise ValueError(f"{self.source.name(index)} has another size than the rest of its batch")
            except (OSError, ValueError) as error:
                return Unreadable(index, error)
        rgb, depth, mask = (torch.stack(planes) for planes in zip(*items, strict=True))
        return rgb, depth, mask
