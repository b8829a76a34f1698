"""Sidecar: a pretrained network on the photo, and a small depth branch that rides beside it."""

import torch
import torch.nn.functional as F
from timm.models import VisionTransformer
from torch import Tensor, nn

from ..._utils.checks import check_choice, check_whole
from ...layers.basic import Normalise, conv_block, fast_layout, resize_like
from ...layers.stages import LEVELS, split_stages
from ..base import SaliencyModel
from .cues import depth_cues
from .relight import relight
from .vit import ViTFeatures

# Widths at strides 2, 4 and 8; the width at stride 16 depends on the backbone.
FINE_WIDTHS = (16, 24, 48)
DEPTH_WIDTHS = (16, 32, 48)
# Confident masks need large logits, which small weights would take many steps to reach.
LOGIT_GAIN = 4.0
# Smaller inputs are enlarged, so that batch norm at stride 32 has more than one value.
SMALLEST_SIDE = 64


def resized(images: tuple[Tensor, ...], multiple: int, scale: float = 1) -> tuple[Tensor, ...]:
    """Scale images of one size, rounding their sides up to a multiple."""
    size = [max(SMALLEST_SIDE, -(-round(side * scale) // multiple) * multiple) for side in images[0].shape[2:]]
    if size == list(images[0].shape[2:]):
        return images
    return tuple(F.interpolate(image, size, mode="bilinear") for image in images)


def zero_conv(inputs: int, outputs: int, kernel: int = 1, bias: bool = False) -> nn.Conv2d:
    """A convolution that adds nothing until it has learned something."""
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias)
    for parameter in convolution.parameters():
        nn.init.zeros_(parameter)
    return convolution


class Pyramid(nn.ModuleList):
    """Blocks that each halve the size; returns what every one gives."""

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__(conv_block(a, b, stride=2) for a, b in zip((inputs, *widths), widths, strict=False))

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = []
        for layer in self:
            x = layer(x)
            levels.append(x)
        return levels


class TrustGate(nn.Module):
    """Says, for each place, how far the depth is to be believed: B,1,H/16,W/16 in [0, 1]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.compare = conv_block(3 * width, 16, kernel=1)
        self.local = nn.Conv2d(16, 1, 3, padding=1)
        self.overall = nn.Conv2d(16, 1, 1, bias=False)

    def forward(self, photo: Tensor, depth: Tensor, darkness: Tensor) -> Tensor:
        agreement = self.compare(torch.cat([photo, depth, photo * depth], dim=1))
        return torch.sigmoid(self.local(agreement) + self.overall(agreement.mean((2, 3), keepdim=True)) + 2 * darkness)


class Refine(nn.Module):
    """One decoder step: double the size, then add the photo's detail and the trusted depth's."""

    def __init__(self, coarser: int, photo: int, depth: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarser, width, 1, bias=False)
        self.photo = conv_block(photo, width, kernel=1)
        self.depth = nn.Conv2d(depth, width, 1, bias=False)
        self.mix = conv_block(width, width)

    def forward(self, coarser: Tensor, photo: Tensor, depth: Tensor, trust: Tensor) -> Tensor:
        trusted = self.depth(depth) * resize_like(trust, depth)
        return self.mix(resize_like(self.narrow(coarser), photo) + self.photo(photo) + trusted)


class Sidecar(SaliencyModel):
    """The backbone is a plain vision transformer, or a network with four or five levels."""

    def __init__(
        self,
        network: nn.Module,
        *,
        width: int = 64,
        depth_tint: bool = True,
        robust_input: bool = True,
        early_depth: bool = True,
        depth_extremes: bool = True,
    ) -> None:
        super().__init__(input_size=256)
        check_whole("width", width, 8, 512)
        self.depth_tint, self.robust_input = depth_tint, robust_input
        self.early_depth, self.depth_extremes = early_depth, depth_extremes
        for option in "depth_tint", "robust_input", "early_depth", "depth_extremes":
            check_choice(option, getattr(self, option), (True, False))
        self.normalise = Normalise(network)
        if isinstance(network, VisionTransformer):
            self.backbone = transformer = ViTFeatures(network)
            missing, widths = len(FINE_WIDTHS), [transformer.width]
            entrance = width, transformer.token_width
        else:
            self.backbone = stages = split_stages(network)
            missing, widths = LEVELS - len(stages), stages.widths
            entrance = DEPTH_WIDTHS[1], widths[-3]
        # Patches are too coarse for edges, so a few convolutions supply the fine levels that a backbone lacks.
        self.detail = Pyramid(3, FINE_WIDTHS[:missing])
        widths = [*FINE_WIDTHS[:missing], *widths]
        fine, coarse, cue_count = widths[:3], widths[3:], 3 + robust_input + depth_extremes
        self.depth_entry = zero_conv(entrance[0] + cue_count, entrance[1]) if early_depth else None
        self.semantics = nn.ModuleList(conv_block(channels, width, kernel=1) for channels in coarse)
        self.depth_branch = Pyramid(cue_count, DEPTH_WIDTHS)
        self.depth_context = conv_block(DEPTH_WIDTHS[-1], width, dilation=2)
        self.trust = TrustGate(width)
        self.scene = nn.Conv2d(width, width, 1)
        self.context = nn.ModuleList(conv_block(width, width, dilation=dilation) for dilation in (1, 3))
        self.to_eighth = Refine(width, fine[2], DEPTH_WIDTHS[1], FINE_WIDTHS[2])
        self.to_quarter = Refine(FINE_WIDTHS[2], fine[1], DEPTH_WIDTHS[0], FINE_WIDTHS[1])
        self.to_half = nn.Conv2d(FINE_WIDTHS[1], FINE_WIDTHS[0], 1)
        self.edges = conv_block(fine[0], FINE_WIDTHS[0], kernel=1)
        self.coarse_head = nn.Conv2d(width, 1, 1)
        self.head = zero_conv(FINE_WIDTHS[0], 4, 3, bias=True)  # one logit for each pixel of a 2x2 cell

    def outputs(self, rgb: Tensor, depth: Tensor, side_outputs: bool) -> list[Tensor]:
        given = rgb
        rgb, depth = resized((rgb, depth), 16)
        cues = depth_cues(depth, self.robust_input, self.depth_extremes)
        rgb, darkness = relight(rgb, cues, self.depth_tint, self.robust_input)
        cues = fast_layout(cues)
        depth_quarter, depth_eighth, depth_top = self.depth_branch(cues)
        depth_top = self.depth_context(depth_top)
        photo = fast_layout(self.normalise(rgb))
        half, quarter, eighth, *coarse = self.detail(photo) + self._encode(photo, cues, depth_eighth, depth_top)

        x = self.semantics[0](coarse[0])
        if len(coarse) > 1:
            x = x + resize_like(self.semantics[1](coarse[1]), x)
        trust = self.trust(x, depth_top, darkness)
        x = x + trust * depth_top
        x = x + self.scene(x.mean((2, 3), keepdim=True))
        for layer in self.context:
            x = x + layer(x)
        rough = resize_like(self.coarse_head(x), rgb)

        x = self.to_quarter(self.to_eighth(x, eighth, depth_eighth, trust), quarter, depth_quarter, trust)
        x = F.relu(resize_like(self.to_half(x), half) + self.edges(half))
        sharp = rough + F.pixel_shuffle(self.head(x), 2)
        return [LOGIT_GAIN * resize_like(logits, given) for logits in ([sharp, rough] if side_outputs else [sharp])]

    def _encode(self, x: Tensor, cues: Tensor, depth_eighth: Tensor, depth_top: Tensor) -> list[Tensor]:
        """The backbone's levels. With early depth, a transformer takes it at stride 16 and any other at stride 8."""
        if isinstance(self.backbone, ViTFeatures):
            return [self.backbone(x, (x.shape[2] // 16, x.shape[3] // 16), self._entering(depth_top, cues, 8))]
        levels, extra, stages = [], self._entering(depth_eighth, cues, 4), list(self.backbone.children())
        for stage in stages:
            levels.append(x := stage(x))
            if extra is not None and stage is stages[-3]:
                x = x + resize_like(extra, x)
        return levels

    def _entering(self, features: Tensor, cues: Tensor, cell: int) -> Tensor | None:
        if self.depth_entry is None:
            return None
        return self.depth_entry(torch.cat([features, F.avg_pool2d(cues, cell).to(features.dtype)], dim=1))

    def early_layers(self, count: int) -> list[nn.Module]:
        """For a transformer, a stage is a block."""
        if isinstance(self.backbone, ViTFeatures) and count:
            return [self.backbone.patches, *list(self.backbone.blocks)[:count]]
        return super().early_layers(count)
