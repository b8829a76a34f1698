"""Tensors for a model: one pair, or a whole data set."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from .._utils.checks import check_choice, check_size
from .augment import AUGMENTATIONS, augment, reading_size
from .decode import Source
from .folders import Data, find_samples
from .masks import read_mask, resize_map
from .names import Names
from .pair import read_pair
from .sample import Sample

Item = tuple[Tensor, Tensor, Tensor]
Transform = Callable[[Tensor, Tensor, Tensor], Item]


def preprocess(
    image: Source,
    depth_map: "Source | None" = None,
    size: int = 352,
    *,
    channel_order: str = "rgb",
    stretch_depth: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return just what `predict` feeds a model: 3,S,S and 1,S,S in [0, 1].

    Args:
        image: The photo: a path, a Pillow image, an array or a tensor.
        depth_map: Its depth, likewise, or None for zeros.
        size: The side S. Pass `model.input_size`: the default is the RD3D paper's, which no shipped weights use.
        channel_order: "bgr" for an array from OpenCV.
        stretch_depth: Accept depth of another shape than the photo's, as the same view.
    """
    rgb, depth = read_pair(image, depth_map, channel_order=channel_order, stretch_depth=stretch_depth).resized(size)
    return torch.from_numpy(rgb), torch.from_numpy(depth)


def load_sample(sample: Sample, size: int, augmentation: str, stretch_depth: bool) -> Item:
    pair = read_pair(sample.photo, sample.depth, stretch_depth=stretch_depth)
    larger = reading_size(augmentation, size)
    rgb, depth = pair.resized(larger)
    mask = resize_map(read_mask(sample.mask, pair.stored_photo).astype(np.uint8) * 255, (larger, larger))
    return augment(augmentation, size, torch.from_numpy(rgb), torch.from_numpy(depth), torch.tensor(mask[None]) / 255)


def checked_item(item: object, source: str) -> Item:
    """Return what a user's transform or data set gave, if it is (rgb, depth, mask)."""
    planes: list[Any] = list(item) if isinstance(item, tuple | list) else [item]
    shapes = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in planes]
    if len(shapes) != 3 or shapes != [(channels, *shapes[0][1:3]) for channels in (3, 1, 1)]:
        raise ValueError(
            f"{source} must give tensors (rgb, depth, mask) shaped 3,H,W and 1,H,W and 1,H,W, got {shapes}"
        )
    rgb, depth, mask = (x.as_subclass(Tensor).float() for x in planes)
    if not -1e-3 <= mask.min() <= mask.max() <= 1.001:
        raise ValueError(f"{source} gave a mask that runs from {mask.min():g} to {mask.max():g}; it must lie in [0, 1]")
    return rgb, depth, mask


class SaliencyDataset(Dataset[Item]):
    """Items are (rgb, depth, mask): 3,S,S and 1,S,S in [0, 1], and 1,S,S of zeros and ones.

    Args:
        data: A data set's folder, explicit `Folders`, or a list of either.
        size: The side S; pass `model.input_size`.
        augment: True for a random crop and flip, or one of "none", "flip", "crop_flip" and "zoom_flip".
        transform: Your own function from (rgb, depth, mask) to the same, applied after `augment`.
        names: Use only these images: a list, or a text file with one on each line.
        use_depth: False says that there is no depth, or ignores it.
        stretch_depth: Accept depth of another shape than the photo's, as the same view.
    """

    def __init__(
        self,
        data: Data,
        size: int = 352,
        augment: bool | str = False,
        *,
        transform: Transform | None = None,
        names: Names = None,
        use_depth: bool = True,
        stretch_depth: bool = False,
    ) -> None:
        if callable(augment):
            raise ValueError("augment takes True, False or a name; pass your own function as transform=")
        check_choice("augment", augment, (True, False, *AUGMENTATIONS))
        self.augmentation = augment if isinstance(augment, str) else "crop_flip" if augment else "none"
        self.size, self.transform, self.stretch_depth = check_size(size), transform, stretch_depth
        self.samples = find_samples(data, names=names, use_depth=use_depth)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Item:
        item = load_sample(self.samples[index], self.size, self.augmentation, self.stretch_depth)
        return item if self.transform is None else checked_item(self.transform(*item), "transform")
