"""Augmentation that moves a photo, its depth and its mask together."""

import torch
from torch import Tensor
from torchvision.transforms import v2

AUGMENTATIONS = ("none", "flip", "crop_flip", "zoom_flip")
# How much larger than the output each reads the image. FGA crops 224 pixels from 288.
_MARGINS = {"crop_flip": 288 / 224, "zoom_flip": 1.15}


def reading_size(augmentation: str, size: int) -> int:
    return round(size * _MARGINS.get(augmentation, 1))


def augment(augmentation: str, size: int, rgb: Tensor, depth: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Take tensors at `reading_size` and return them at `size`, drawing from torch's generator."""
    planes = torch.cat([rgb, depth, mask])
    if augmentation == "crop_flip":
        planes = v2.RandomCrop(size)(planes)
    elif augmentation == "zoom_flip" and torch.rand(()) < 0.2:
        planes = _zoom_out(planes, size)
    elif augmentation == "zoom_flip":
        planes = v2.RandomResizedCrop(size, scale=(0.7, 1.0), ratio=(0.8, 1.25), antialias=False)(planes)
    if augmentation != "none":
        planes = v2.RandomHorizontalFlip()(planes)
    return planes[:3].clamp(0, 1), planes[3:4].clamp(0, 1), (planes[4:] > 0.5).float()


def _zoom_out(planes: Tensor, size: int) -> Tensor:
    """Shrink the scene, since the objects in training sets are larger than those a camera meets."""
    inner = int(size * torch.empty(()).uniform_(0.55, 0.9))
    left, top = torch.randint(size - inner + 1, (2,)).tolist()
    padding = [left, top, size - inner - left, size - inner - top]
    planes = v2.functional.resize(planes, [inner, inner])
    mirrored = v2.functional.pad(planes, padding, padding_mode="reflect")
    # A mirror that shows the object would add a second one, so then the border is smeared outwards.
    if mirrored[4].sum() > planes[4].sum() + 1:
        return v2.functional.pad(planes, padding, padding_mode="edge")
    return mirrored
