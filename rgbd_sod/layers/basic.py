"""Small pieces that every model uses."""

import torch
import torch.nn.functional as F
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

# Batch norm's backward pass on channels-last tensors crashes or is wrong on these.
CHANNELS_FIRST_DEVICES = ("mps",)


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


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def fast_layout(x: Tensor) -> Tensor:
    """Channels last, where that is safe."""
    if x.device.type in CHANNELS_FIRST_DEVICES:
        return x.contiguous()
    return x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def resize_like(x: Tensor, target: Tensor, align_corners: bool = False) -> Tensor:
    if x.shape[2:] == target.shape[2:]:
        return x
    return F.interpolate(x, target.shape[2:], mode="bilinear", align_corners=align_corners)
