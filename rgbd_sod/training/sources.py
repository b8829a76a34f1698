"""What a run trains or validates on: files that we read, or the user's own torch data set."""

import random
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import Dataset, IterableDataset

from .._utils.checks import listing
from .._utils.threads import core_count, map_ahead
from ..data.dataset import Item, SaliencyDataset, Transform, checked_item, load_sample
from ..data.sample import Sample
from ..evaluation.models import evaluate
from ..metrics import SaliencyMetrics, Scores
from ..models.calling import in_eval_mode, main_logits, placement

# The checksum of a sample that could not be read. It matches whatever the sample is mended to.
UNKNOWN = -1


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed every global generator that a user's transform may draw from, and put them back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def is_torch_data(data: object) -> bool:
    if isinstance(data, IterableDataset | torch.utils.data.DataLoader):
        raise ValueError("train needs a data set that has a length and takes an index, so that a run can resume")
    if isinstance(data, Sequence) and not isinstance(data, str):
        return bool(data) and isinstance(data[0], Sequence) and any(isinstance(x, Tensor) for x in data[0])
    return isinstance(data, Dataset) or (hasattr(data, "__getitem__") and not isinstance(data, str))


class Files:
    """`labelled` is `samples` with a teacher's mask in place of each missing one."""

    def __init__(self, samples: list[Sample], labelled: list[Sample], augmentation: str, stretch_depth: bool) -> None:
        self.samples, self.labelled = samples, labelled
        self.augmentation, self.stretch_depth = augmentation, stretch_depth

    def __len__(self) -> int:
        return len(self.samples)

    def load(self, index: int, size: int) -> Item:
        return load_sample(self.labelled[index], size, self.augmentation, self.stretch_depth)

    def name(self, index: int) -> str:
        return str(self.samples[index].photo)

    def checksums(self) -> np.ndarray:
        """Of each sample's bytes, so that a data set may move."""

        def checksum(sample: Sample) -> int:
            total = 0
            try:
                for path in (sample.photo, sample.depth, sample.mask):
                    total = zlib.crc32(path.read_bytes() if path else b"-", total)
            except OSError:
                return UNKNOWN
            return total

        return np.fromiter(map_ahead(checksum, self.samples, ahead=4 * core_count()), np.int64)

    def describe(self) -> str:
        """Name the data for the model card, without the paths that lead to it."""
        groups: dict[tuple[Path, bool], set[str]] = {}
        for sample in self.samples:
            home = sample.photo.absolute().parents[
                min(sample.name.count("/") + 1, len(sample.photo.absolute().parents) - 1)
            ]
            groups.setdefault((home, sample.mask is None), set()).add(sample.name)
        return listing(
            f"{home.name} ({len(names):,} images{', model-labelled' if labelled else ''})"
            for (home, labelled), names in groups.items()
        )

    def score(self, model: nn.Module) -> Scores:
        return evaluate(model, self.samples, stretch_depth=self.stretch_depth, weighted_f=False, distributed=True)


class Items:
    """A user's data set. Its items are taken as they come, and resized only if the recipe names sizes."""

    def __init__(self, dataset: Any, resize: bool = False) -> None:
        if not len(dataset):
            raise ValueError("the data set is empty")
        self.dataset, self.resize = dataset, resize

    def __len__(self) -> int:
        return len(self.dataset)

    def load(self, index: int, size: int) -> Item:
        item = checked_item(self.dataset[index], self.name(index))
        if not self.resize:
            return item
        rgb, depth, mask = F.interpolate(torch.cat(item)[None], size, mode="bilinear", antialias=True)[0].split(
            [3, 1, 1]
        )
        return rgb, depth, mask

    def name(self, index: int) -> str:
        return f"item {index} of the data set"

    def checksums(self) -> np.ndarray:
        """Of each item as it comes under one seed. Items that differ even so can't be checked."""
        if type(self.dataset) is SaliencyDataset:
            return Files(self.dataset.samples, self.dataset.samples, "none", False).checksums()

        def checksum(index: int) -> int:
            try:
                with seeded(index):
                    return zlib.crc32(torch.cat(checked_item(self.dataset[index], "")).numpy().tobytes())
            except (OSError, ValueError):
                return UNKNOWN

        repeatable = all(checksum(index) == checksum(index) for index in range(min(len(self), 8)))
        return np.array([checksum(index) if repeatable else UNKNOWN for index in range(len(self))], np.int64)

    def describe(self) -> str:
        return f"{type(self.dataset).__name__} ({len(self):,} images)"

    @torch.no_grad()
    def score(self, model: nn.Module) -> Scores:
        network, metrics = in_eval_mode(model), SaliencyMetrics(weighted_f=False)
        for index in range(len(self)):
            with seeded(index):
                rgb, depth, mask = (x[None].to(placement(model)[0]) for x in self.load(index, 0))
            metrics.update(main_logits(network(rgb, depth), rgb).sigmoid(), mask.clamp(0, 1))
        return metrics.compute()


def transformed(item: Item, transform: Transform | None) -> Item:
    return item if transform is None else checked_item(transform(*item), "transform")
