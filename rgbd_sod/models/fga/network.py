"""FGA: "Rethinking Feature Aggregation for Deep RGB-D Salient Object Detection" (Zhang et al., 2021).

Equation numbers are the paper's. Lists run from the finest level to the coarsest, so index 0 is its level 1.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from timm.models.vgg import ConvMlp
from torch import Tensor, nn

from ..._utils.checks import check_choice, check_whole
from ...layers.basic import Normalise, fast_layout, resize_like
from ...layers.stages import DETAIL_WIDTH, LEVELS, Stages, missing_level, split_stages
from ...layers.two_stream import shared_streams, split_streams
from ..base import SaliencyModel
from .gates import CBAM, ConvolutionalGate, FactorizedGate, batch_norm

WIDTH = 64
FC_WIDTH = 1024
MAX_FACTORS = 64
ATTENTIONS: dict[str, Callable[[int, int], nn.Module]] = {
    "fga": FactorizedGate,
    "sa": lambda channels, _: ConvolutionalGate(channels, 1),
    "cga": lambda channels, _: ConvolutionalGate(channels, channels),
    "cbam": lambda channels, _: CBAM(channels),
    "none": lambda *_: nn.Identity(),
}
# The rows of Tables 1 and 2.
VARIANTS: dict[str, dict[str, object]] = {
    "I": {"holistic": False, "bottom_up": False, "attention": "none", "early_aggregation": False},
    "II": {"bottom_up": False, "attention": "none", "early_aggregation": False},
    "III": {"attention": "none", "early_aggregation": False},
    "IV": {"factors": 1, "early_aggregation": False},
    "V": {"early_aggregation": False},
    "VI": {"factors": 3, "early_aggregation": False},
    "VII": {},
    "SA": {"attention": "sa"},
    "CGA": {"attention": "cga"},
    "CBAM": {"attention": "cbam"},
}
GateFactory = Callable[[int], nn.Module]


@torch.no_grad()
def convolutional_classifier(fc6: Any, fc7: Any) -> nn.Sequential:
    """Section 3.1: pool5 at stride 1, then FC6 and FC7 as convolutions, subsampled from the classifier's weights."""
    keep = fc6.out_channels // FC_WIDTH
    conv6 = nn.Conv2d(fc6.in_channels, FC_WIDTH, 3, padding=6, dilation=6)
    conv7 = nn.Conv2d(FC_WIDTH, FC_WIDTH, 1)
    # Every third tap of the 7x7 kernel, at twice the resolution, lies 6 pixels apart.
    conv6.load_state_dict({"weight": fc6.weight[::keep, :, ::3, ::3], "bias": fc6.bias[::keep]})
    conv7.load_state_dict({"weight": fc7.weight[::keep, ::keep], "bias": fc7.bias[::keep]})
    layers = OrderedDict(pool5=nn.MaxPool2d(3, 1, 1), fc6=conv6, act6=nn.ReLU(True), fc7=conv7, act7=nn.ReLU(True))
    return nn.Sequential(layers)


def encoder_stages(network: nn.Module) -> Stages:
    """The stages, and for VGG a sixth whose output replaces the fifth's as the top level."""
    stages = split_stages(network, finest=True)
    if isinstance(classifier := getattr(network, "pre_logits", None), ConvMlp):
        stages.append(convolutional_classifier(classifier.fc1, classifier.fc2))
        stages.widths.append(FC_WIDTH)
        stages.strides.append(stages.strides[-1])
    return stages


class EarlyAggregation(nn.Module):
    """Equations 1 and 2, on a batch that holds the photos and then their depth maps."""

    def __init__(self, channels: int, gate: GateFactory) -> None:
        super().__init__()
        self.gate = gate(channels)
        self.to_photo, self.to_depth = nn.Conv2d(channels, channels, 1), nn.Conv2d(channels, channels, 1)
        self.alpha = nn.Parameter(torch.zeros(()))

    def forward(self, streams: Tensor) -> Tensor:
        photo, depth = split_streams(streams)
        shared = self.gate((photo + depth) / 2)
        return streams + self.alpha * torch.cat([self.to_photo(shared), self.to_depth(shared)])


class GatedConv(nn.Module):
    """The Conv of the equations: a gate (equation 6), then 3x3 to 64 channels."""

    def __init__(self, channels: int, gate: GateFactory) -> None:
        super().__init__()
        self.gate, self.conv = gate(channels), nn.Conv2d(channels, WIDTH, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(self.gate(x))


class Aggregate(nn.Module):
    """Conv(BR([...])) of equations 3 to 5. Smaller maps are upsampled to the size of the first."""

    def __init__(self, inputs: int, gate: GateFactory) -> None:
        super().__init__()
        self.norm, self.conv = nn.BatchNorm2d(inputs * WIDTH), GatedConv(inputs * WIDTH, gate)

    def forward(self, *maps: Tensor) -> Tensor:
        joined = torch.cat([resize_like(x, maps[0]) for x in maps], dim=1)
        return self.conv(batch_norm(self.norm, joined).relu_())


class FGA(SaliencyModel):
    """The defaults are the paper's final model, row VII of Table 1."""

    backbone: Stages

    def __init__(
        self,
        network: nn.Module,
        *,
        holistic: bool = True,
        bottom_up: bool = True,
        attention: str = "fga",
        factors: int = 2,
        early_aggregation: bool = True,
    ) -> None:
        super().__init__(input_size=224)
        check_choice("attention", attention, ATTENTIONS)
        for option, value in ("holistic", holistic), ("bottom_up", bottom_up), ("early_aggregation", early_aggregation):
            check_choice(option, value, (True, False))
        check_whole("factors", factors, 1, MAX_FACTORS)
        if bottom_up and not holistic:
            raise ValueError("bottom_up=True needs holistic=True: the bottom-up path starts from holistic aggregation")

        def gate(channels: int) -> nn.Module:
            return ATTENTIONS[attention](channels, factors)

        self.normalise = Normalise(network)
        self.backbone = encoder_stages(network)
        self.detail = missing_level(self.backbone)
        widths = [DETAIL_WIDTH] * (self.detail is not None) + self.backbone.widths
        self.early = nn.ModuleList(EarlyAggregation(width, gate) for width in widths[1:] if early_aggregation)
        level_widths = [*widths[: LEVELS - 1], widths[-1]]
        self.reduce_photo = nn.ModuleList(GatedConv(width, gate) for width in level_widths)
        self.reduce_depth = nn.ModuleList(GatedConv(width, gate) for width in level_widths)
        self.top_down = nn.ModuleList(Aggregate(inputs, gate) for inputs in (3, 3, 3, 3, 2))
        self.holistic = Aggregate(LEVELS, gate) if holistic else None
        self.bottom_up = nn.ModuleList(Aggregate(2, gate) for _ in range(LEVELS - 1) if bottom_up)
        self.final = Aggregate(LEVELS, gate) if bottom_up else None
        self.side_head = nn.Conv2d(WIDTH, 1, 1) if bottom_up else None
        self.head = nn.Conv2d(WIDTH, 1, 1)

    def encode(self, rgb: Tensor, depth: Tensor) -> list[tuple[Tensor, ...]]:
        """Return the five levels, each as (photo, depth)."""
        streams = self.normalise(rgb), self.normalise(depth)
        if self.detail is None:
            levels = shared_streams(self.backbone, *streams, [None, *self.early])
        else:
            finest = split_streams(self.detail(fast_layout(torch.cat(streams))))
            levels = [finest, *shared_streams(self.backbone, *streams, list(self.early))]
        return [*levels[: LEVELS - 1], levels[-1]]

    def outputs(self, rgb: Tensor, depth: Tensor, side_outputs: bool) -> list[Tensor]:
        levels = self.encode(rgb, depth)
        down: list[Tensor] = []
        for i in reversed(range(LEVELS)):  # equation 3
            features = self.reduce_photo[i](levels[i][0]), self.reduce_depth[i](levels[i][1])
            down.insert(0, self.top_down[i](*features, *down[:1]))
        up = [down[0] if self.holistic is None else self.holistic(*down)]  # equation 4
        if self.final is None or self.side_head is None:
            return [resize_like(self.head(up[0]), rgb)]
        for aggregate, level in zip(self.bottom_up, down[1:], strict=True):
            # Backbones differ in whether halving an odd size rounds up or down.
            pooled = F.max_pool2d(up[-1], 2, ceil_mode=True)[:, :, : level.shape[2], : level.shape[3]]
            up.append(aggregate(level, pooled))
        logits = self.head(self.final(*up))  # equation 5
        if self.training:
            # DistributedDataParallel needs a gradient for every parameter, whichever outputs the loss uses.
            logits = logits + 0 * sum(parameter.sum() for parameter in self.side_head.parameters())
        return [resize_like(x, rgb) for x in ([logits, self.side_head(up[0])] if side_outputs else [logits])]
