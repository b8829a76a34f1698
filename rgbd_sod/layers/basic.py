"""Small pieces that every model uses."""

import torch
import torch.nn.functional as F
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn


class Normalise(nn.Module):
    """Subtracts a backbone's mean and divides by its deviation."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        config = getattr(network, "pretrained_cfg", {})
        for name, values in (
            ("mean", config.get("mean", IMAGENET_DEFAULT_MEAN)),
            ("deviation", config.get("std", IMAGENET_DEFAULT_STD)),
        ):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        return (image - self.mean) / self.deviation


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def resize_like(x: Tensor, target: Tensor, align_corners: bool = False) -> Tensor:
    if x.shape[2:] == target.shape[2:]:
        return x
    return F.interpolate(x, target.shape[2:], mode="bilinear", align_corners=align_corners)


def batch_norm(norm: nn.Module, x: Tensor) -> Tensor:
    """Apply batch norm, with its running statistics when the batch has one value for each channel."""
    if not norm.training or x.numel() > x.shape[1] or not hasattr(norm, "track_running_stats") or _is_synced(norm):
        return norm(x)
    return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps)  # type: ignore[arg-type]


def _is_synced(norm: nn.Module) -> bool:
    # Other processes supply the missing values, and would hang if this one stayed out.
    distributed = torch.distributed
    return isinstance(norm, nn.SyncBatchNorm) and distributed.is_initialized() and distributed.get_world_size() > 1
