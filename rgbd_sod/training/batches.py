"""The batch for each training step, as a pure function of the seed and the step.

That is what lets a resumed run, on any number of workers, see exactly what an unbroken one would.
"""

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..data.dataset import load_sample
from ..data.folders import Sample
from .recipes import Recipe
from .robust_mix import robust_mix

Batch = tuple[Tensor, Tensor, Tensor]


def seed_for(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


class Batches(Dataset["Batch | Exception"]):
    """Item `step` is one process's share of that step's batch."""

    def __init__(
        self, samples: list[Sample], recipe: Recipe, size: int, stretch_depth: bool, rank: int = 0, world: int = 1
    ) -> None:
        if recipe.batch_size % (world * recipe.accumulation):
            raise ValueError(
                f"batch_size={recipe.batch_size} is the total for one step, so it must divide among "
                f"{world} process(es) times accumulation={recipe.accumulation}"
            )
        self.samples, self.recipe, self.stretch_depth = samples, recipe, stretch_depth
        self.rank, self.world = rank, world
        self.sizes = recipe.sizes or (size,)
        self.steps_per_batch = len(self.sizes) if recipe.size_order == "each" else 1
        self.steps_per_epoch = -(-len(samples) // recipe.batch_size) * self.steps_per_batch

    def __len__(self) -> int:
        return self.recipe.steps or self.recipe.epochs * self.steps_per_epoch

    def size_at(self, step: int) -> int:
        if self.recipe.size_order == "each":
            return self.sizes[step % len(self.sizes)]
        return self.sizes[step * len(self.sizes) // len(self)]

    def __getitem__(self, step: int) -> "Batch | Exception":
        first = step // self.steps_per_batch * self.recipe.batch_size
        positions = range(first + self.rank, first + self.recipe.batch_size, self.world)
        try:
            items = [self._item(position, self.size_at(step)) for position in positions]
        except (OSError, ValueError) as error:
            return error  # raised in a worker, its one line would be buried in a traceback
        rgb, depth, mask = (torch.stack(planes) for planes in zip(*items, strict=True))
        return rgb, depth, mask

    def _item(self, position: int, size: int) -> Batch:
        epoch, place = divmod(position, len(self.samples))
        index = np.random.default_rng((self.recipe.seed, epoch)).permutation(len(self.samples))[place]

        def load(index: int) -> Batch:
            return load_sample(self.samples[index], size, self.recipe.augmentation, self.stretch_depth)

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed_for(self.recipe.seed, position))
            item = load(index)
            if not self.recipe.robust_mix:
                return item
            return robust_mix(*item, lambda: load(int(torch.randint(len(self.samples), ()))), self.recipe.spoil_share)
