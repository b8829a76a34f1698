"""Tensors for a model: one pair, or a whole data set."""

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from .augment import AUGMENTATIONS, augment, reading_size
from .decode import Source
from .folders import Data, Sample, find_samples
from .masks import read_mask, resize_map
from .pair import check_size, read_pair
from .pairing import Names


def preprocess(
    image: Source,
    depth_map: "Source | None" = None,
    size: int = 352,
    *,
    channel_order: str = "rgb",
    stretch_depth: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return just what `predict` feeds a model: 3,S,S and 1,S,S in [0, 1]."""
    rgb, depth = read_pair(image, depth_map, channel_order=channel_order, stretch_depth=stretch_depth).resized(size)
    return torch.from_numpy(rgb), torch.from_numpy(depth)


def load_sample(sample: Sample, size: int, augmentation: str, stretch_depth: bool) -> tuple[Tensor, Tensor, Tensor]:
    pair = read_pair(sample.photo, sample.depth, stretch_depth=stretch_depth)
    larger = reading_size(augmentation, size)
    rgb, depth = pair.resized(larger)
    mask = resize_map(read_mask(sample.mask, pair.stored_photo).astype(np.uint8) * 255, (larger, larger))
    return augment(augmentation, size, torch.from_numpy(rgb), torch.from_numpy(depth), torch.tensor(mask[None]) / 255)


class SaliencyDataset(Dataset[tuple[Tensor, Tensor, Tensor]]):
    """Items are (rgb, depth, mask): 3,S,S and 1,S,S in [0, 1], and 1,S,S of zeros and ones.

    `data` is a data set's folder, explicit `Folders`, or a list of either. `augment=True` is a random
    crop and flip; a name from `AUGMENTATIONS` chooses another.
    """

    def __init__(
        self,
        data: Data,
        size: int = 352,
        augment: bool | str = False,
        *,
        names: Names = None,
        use_depth: bool = True,
        stretch_depth: bool = False,
    ) -> None:
        self.augmentation = augment if isinstance(augment, str) else "crop_flip" if augment else "none"
        if self.augmentation not in AUGMENTATIONS:
            raise ValueError(f"unknown augmentation {augment!r}; choose from {', '.join(AUGMENTATIONS)}")
        self.size = check_size(size)
        self.stretch_depth = stretch_depth
        self.samples = find_samples(data, names=names, use_depth=use_depth)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, Tensor]:
        return load_sample(self.samples[index], self.size, self.augmentation, self.stretch_depth)
