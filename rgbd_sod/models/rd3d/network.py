"""RD3D: "RGB-D Salient Object Detection via 3D Convolutional Neural Networks" (Chen et al., AAAI 2021).

Where the authors' release differs from the paper, this follows the release, so that their checkpoints load.
Every feature map is folded (see `folded`), so concatenating along T is `torch.cat(..., dim=1)`.
"""

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn

from ..._utils.checks import check_choice
from ...layers.basic import Normalise, fast_layout, resize_like
from ...layers.stages import DETAIL_WIDTH, LEVELS, Stages, missing_level, split_stages
from ...layers.two_stream import shared_streams
from ..base import SaliencyModel
from .encoders import SeparateStreams, add_depth_channel, inflate_stages
from .folded import FoldedConv3d, FoldedNorm

WIDTH = 32
MODALITIES = 2
ENCODERS = ("3d", "input_fusion", "two_stream", "siamese")
ATTENTIONS = ("cma", "channel", "encoder_cma", "none")
# The rows of Tables 2 and 3.
VARIANTS: dict[str, dict[str, object]] = {
    "input-fusion": {"encoder": "input_fusion"},
    "two-stream": {"encoder": "two_stream"},
    "siamese": {"encoder": "siamese"},
    "model-1": {"attention": "none", "back_projection": False},
    "model-2": {"back_projection": False},
    "model-3": {"attention": "channel"},
    "model-4": {"attention": "encoder_cma"},
}


def block(kernel: tuple[int, int, int], inputs: int = WIDTH, stride: int = 1) -> nn.Sequential:
    """A 3D convolution, batch norm and ReLU."""
    padding = (int(kernel == (3, 3, 3)), kernel[1] // 2, kernel[2] // 2)
    convolution = FoldedConv3d(inputs, WIDTH, kernel, (1, stride, stride), padding)
    return nn.Sequential(convolution, FoldedNorm(nn.BatchNorm2d(WIDTH), WIDTH), nn.ReLU(inplace=True))


class SqueezeExcite(nn.Module):
    """Weighs each (channel, slice) pair, which is Figure 5's CMA, or else each channel alike in all slices."""

    def __init__(self, channels: int, slices: int, each_slice: bool = True) -> None:
        super().__init__()
        self.channels, self.slices, self.each_slice = channels, slices, each_slice
        width = channels * slices if each_slice else channels
        hidden = max(1, width // 16)
        self.fc = nn.Sequential(nn.Linear(width, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, width, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        means = x.mean((2, 3)).unflatten(1, (self.slices, self.channels))
        if self.each_slice:  # the weights are indexed c*T + t
            weights = self.fc(means.mT.flatten(1)).unflatten(1, (self.channels, self.slices)).mT.flatten(1)
        else:
            weights = self.fc(means.mean(1)).repeat(1, self.slices)
        return x * weights.sigmoid()[..., None, None]


def add_encoder_attention(stages: Stages) -> None:
    """Model-4: CMA ends each residual branch, as in SENet, or each stage of a network that has none."""
    branches = [module for module in stages.modules() if isinstance(module, BasicBlock | Bottleneck)]
    for branch in branches:
        last = branch.conv3 if isinstance(branch, Bottleneck) else branch.conv2
        branch.se = SqueezeExcite(last.out_channels, MODALITIES)
    if not branches:
        for stage, width in zip(stages, stages.widths, strict=True):
            stage.add_module("cma", SqueezeExcite(width, MODALITIES))


class DecoderLevel(nn.Module):
    """Equations 2 and 3."""

    def __init__(self, slices: int, attention: str) -> None:
        super().__init__()
        self.upsampled = block((3, 3, 3))
        self.mix = nn.Sequential(block((3, 3, 3)), block((1, 1, 1)))
        attends = attention in ("cma", "channel")
        self.attention = SqueezeExcite(WIDTH, slices, attention == "cma") if attends else nn.Identity()
        self.reduce_time = block((slices, 1, 1))

    def forward(self, coarser: Tensor, own: Tensor, projected: list[Tensor], own_first: bool) -> Tensor:
        upsampled = self.upsampled(resize_like(coarser, own, align_corners=True))
        # Backbones differ in whether halving an odd size rounds up or down.
        projected = [x[:, :, : own.shape[2], : own.shape[3]] for x in projected]
        x = torch.cat([own, upsampled] if own_first else [upsampled, own, *projected], dim=1)
        return self.reduce_time(x + self.attention(self.mix(x)))


class RD3D(SaliencyModel):
    """The defaults are the paper's full model."""

    def __init__(
        self, network: nn.Module, *, encoder: str = "3d", back_projection: bool = True, attention: str = "cma"
    ) -> None:
        super().__init__(input_size=352)
        check_choice("encoder", encoder, ENCODERS)
        check_choice("back_projection", back_projection, (True, False))
        check_choice("attention", attention, ATTENTIONS)
        if attention == "encoder_cma" and encoder != "3d":
            raise ValueError("attention='encoder_cma' needs encoder='3d': no other encoder has a modality axis")
        self.encoder = encoder
        self.normalise = Normalise(network)
        stages = split_stages(network)
        if encoder == "3d":
            stages = inflate_stages(stages, network.pretrained_cfg["architecture"])  # type: ignore[index, arg-type]
        if encoder == "input_fusion":
            add_depth_channel(stages)
        if attention == "encoder_cma":
            add_encoder_attention(stages)
        self.backbone = SeparateStreams(stages) if encoder == "two_stream" else stages
        self.detail = missing_level(stages, 4 if encoder == "input_fusion" else 3)
        widths = [DETAIL_WIDTH] * (self.detail is not None) + stages.widths

        self.reductions = nn.ModuleList(
            nn.Sequential(block((1, 1, 1), width), block((3, 3, 3)), block((3, 3, 3))) for width in widths
        )
        # Chain i carries level i down to every coarser decoder level.
        self.back_projections = nn.ModuleList(
            nn.ModuleList(block((1, 3, 3), stride=2) for _ in range(steps)) for steps in (3, 2, 1) if back_projection
        )
        slices = (3, 5, 7, 10) if back_projection else (3, 3, 3, 4)
        self.decoder = nn.ModuleList(DecoderLevel(count, attention) for count in slices)
        self.head = nn.Sequential(
            nn.Conv2d(WIDTH, 2 * WIDTH, 1, bias=False),
            nn.BatchNorm2d(2 * WIDTH),
            nn.Conv2d(2 * WIDTH, WIDTH, 1, bias=False),
            nn.BatchNorm2d(WIDTH),
            nn.Conv2d(WIDTH, 1, 1),
        )

    def encode(self, rgb: Tensor, depth: Tensor) -> list[Tensor]:
        """Return five folded levels with T = 2."""
        photo, grey = self.normalise(rgb), depth.expand(-1, 3, -1, -1)
        if self.encoder == "3d":
            return self.backbone(fast_layout(torch.cat([photo, grey], dim=1)))
        if self.encoder == "input_fusion":
            photo = grey = fast_layout(torch.cat([photo, depth], dim=1))
            pairs = [(level, level) for level in self.backbone(photo)]
        elif self.encoder == "two_stream":
            pairs = self.backbone(photo, grey)
        else:
            pairs = shared_streams(self.backbone, photo, grey)  # type: ignore[arg-type, assignment]
        if self.detail is not None:
            pairs.insert(0, self.detail(fast_layout(torch.cat([photo, grey]))).chunk(2))
        return [torch.cat(pair, dim=1) for pair in pairs]

    def outputs(self, rgb: Tensor, depth: Tensor, side_outputs: bool) -> list[Tensor]:
        levels = [reduce(level) for reduce, level in zip(self.reductions, self.encode(rgb, depth), strict=True)]
        projected: list[list[Tensor]] = [[] for _ in range(LEVELS)]
        for source, chain in enumerate(self.back_projections):
            x = levels[source]
            for target, step in enumerate(chain.children(), source + 1):
                x = step(x)
                projected[target].insert(0, x)
        x = levels[-1]
        for i in reversed(range(LEVELS - 1)):
            x = self.decoder[i](x, levels[i], projected[i], own_first=i == 0)
        return [resize_like(self.head(x), rgb, align_corners=True)]

    def early_layers(self, count: int) -> list[nn.Module]:
        streams = self.backbone.children() if self.encoder == "two_stream" else [self.backbone]
        return [stage for stream in streams for stage in list(stream.children())[:count]]
