"""Sidecar: a pretrained network on the photo, and a small depth branch that rides beside it."""

import torch
import torch.nn.functional as F
from timm.models import VisionTransformer
from torch import Tensor, nn

from ...layers.basic import Normalise, channels_last, resize_like
from ...layers.stages import split_stages
from ..base import SaliencyModel, check_choice
from .cues import depth_cues, relight
from .vit import ViTFeatures

# Widths at strides 2, 4 and 8; the width at stride 16 depends on the backbone.
FINE_WIDTHS = (16, 24, 48)
DEPTH_WIDTHS = (16, 32, 48)
# Confident masks need large logits, which small weights would take many steps to reach.
LOGIT_GAIN = 4.0
# Smaller inputs are enlarged, so that batch norm at stride 32 has more than one value.
SMALLEST_SIDE = 64


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Pyramid(nn.ModuleList):
    """Blocks that each halve the size; returns what every one gives."""

    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__(block(a, b, stride=2) for a, b in zip((inputs, *widths), widths, strict=False))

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
        self.compare = block(3 * width, 16, kernel=1)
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
        self.photo = block(photo, width, kernel=1)
        self.depth = nn.Conv2d(depth, width, 1, bias=False)
        self.mix = block(width, width)

    def forward(self, coarser: Tensor, photo: Tensor, depth: Tensor, trust: Tensor) -> Tensor:
        trusted = self.depth(depth) * resize_like(trust, depth)
        return self.mix(resize_like(self.narrow(coarser), photo) + self.photo(photo) + trusted)


class Sidecar(SaliencyModel):
    """The backbone is a plain vision transformer, or a convolutional network with five levels."""

    def __init__(self, network: nn.Module, *, width: int = 64, depth_tint: bool = True) -> None:
        super().__init__(input_size=256)
        if type(width) is not int or not 8 <= width <= 512:
            raise ValueError(f"width={width!r} is not valid; choose a whole number from 8 to 512")
        check_choice("depth_tint", depth_tint, (True, False))
        self.depth_tint = depth_tint
        self.normalise = Normalise(network)
        self.detail: Pyramid | None = None
        if isinstance(network, VisionTransformer):
            self.backbone = transformer = ViTFeatures(network)
            # Patches are too coarse for edges, so a few convolutions supply the fine levels.
            self.detail = Pyramid(3, FINE_WIDTHS)
            fine, coarse = list(FINE_WIDTHS), [transformer.width]
        else:
            self.backbone = stages = split_stages(network)
            fine, coarse = stages.widths[:3], stages.widths[3:]
        self.semantics = nn.ModuleList(block(channels, width, kernel=1) for channels in coarse)
        self.depth_branch = Pyramid(3, DEPTH_WIDTHS)
        self.depth_context = block(DEPTH_WIDTHS[-1], width, dilation=2)
        self.trust = TrustGate(width)
        self.scene = nn.Conv2d(width, width, 1)
        self.context = nn.ModuleList(block(width, width, dilation=dilation) for dilation in (1, 3))
        self.to_eighth = Refine(width, fine[2], DEPTH_WIDTHS[1], FINE_WIDTHS[2])
        self.to_quarter = Refine(FINE_WIDTHS[2], fine[1], DEPTH_WIDTHS[0], FINE_WIDTHS[1])
        self.to_half = nn.Conv2d(FINE_WIDTHS[1], FINE_WIDTHS[0], 1)
        self.edges = block(fine[0], FINE_WIDTHS[0], kernel=1)
        self.coarse_head = nn.Conv2d(width, 1, 1)
        self.head = nn.Conv2d(FINE_WIDTHS[0], 4, 3, padding=1)  # one logit for each pixel of a 2x2 cell
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)  # type: ignore[arg-type]

    def outputs(self, rgb: Tensor, depth: Tensor, side_outputs: bool) -> list[Tensor]:
        given = rgb
        size = [max(SMALLEST_SIDE, -(-side // 16) * 16) for side in rgb.shape[2:]]
        if size != list(rgb.shape[2:]):
            rgb, depth = (F.interpolate(image, size, mode="bilinear") for image in (rgb, depth))
        cues = depth_cues(depth)
        rgb, darkness = relight(rgb, cues, self.depth_tint)
        half, quarter, eighth, *coarse = self._photo_levels(channels_last(self.normalise(rgb)))
        depth_quarter, depth_eighth, depth_top = self.depth_branch(channels_last(cues))

        x = self.semantics[0](coarse[0])
        if len(coarse) > 1:
            x = x + resize_like(self.semantics[1](coarse[1]), x)
        depth_top = self.depth_context(depth_top)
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

    def _photo_levels(self, photo: Tensor) -> list[Tensor]:
        if self.detail is None:
            return self.backbone(photo)
        return [*self.detail(photo), self.backbone(photo, (photo.shape[2] // 16, photo.shape[3] // 16))]

    def early_layers(self, count: int) -> list[nn.Module]:
        """For a transformer, a stage is a block."""
        if isinstance(self.backbone, ViTFeatures) and count:
            return [self.backbone.patches, *list(self.backbone.blocks)[:count]]
        return super().early_layers(count)
