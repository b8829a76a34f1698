"""A sidecar says which object, and SAM 2 draws it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.basic import Normalise, fast_layout, resize_like
from ..base import SaliencyModel
from .cues import depth_cues
from .network import LOGIT_GAIN, Sidecar, resized, zero_conv
from .relight import relight
from .sam import FINE_WIDTH, Sam2

# At 448 the encoder's windows tile the image without padding, and the sidecar sees its own 320.
INPUT_SIZE, SIDECAR_SCALE = 448, 320 / 448
SUREST_LOGIT = 8.0
CUES = 4  # the depth cues that show edges


def soft_box(logits: Tensor) -> Tensor:
    """Return the corners (B,2,2 as x, y in [0, 1]) of the box around all the objects in B,1,H,W logits.

    It moves smoothly with the logits, so that rounding can't flip it. An empty map's box is inside out.
    """
    inside, corners = torch.sigmoid(2 * logits[:, 0]), []
    for occupied in (inside.amax(1), inside.amax(2)):
        steps = torch.arange(occupied.shape[1], device=logits.device)
        spread = [occupied[:, None] * reached for reached in (steps <= steps[:, None], steps >= steps[:, None])]
        corners.append(torch.stack([1 - spread[0].amax(2).mean(1), spread[1].amax(2).mean(1)], dim=1))
    return torch.stack(corners, dim=2)


def _convolve(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU(inplace=True)]


class EdgeNet(nn.Module):
    """A small U-Net that corrects SAM's map, which is at stride 4, for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.at_half = nn.Sequential(*_convolve(3 * 4 + CUES + 2, 32))
        self.down = nn.Sequential(*_convolve(32, FINE_WIDTH, stride=2))
        self.at_quarter = nn.Sequential(*_convolve(2 * FINE_WIDTH, 48), *_convolve(48, 32))
        self.up = nn.Sequential(*_convolve(32, 32))
        self.head = zero_conv(32, 4, 3, bias=True)  # one logit for each pixel of a 2x2 cell

    def forward(self, photo: Tensor, cues: Tensor, maps: Tensor, features: Tensor) -> Tensor:
        # This is `pixel_unshuffle`, which older exporters turn into an ONNX operator with another channel order.
        cells = photo.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).permute(0, 1, 3, 5, 2, 4).flatten(1, 3)
        half = self.at_half(fast_layout(torch.cat([cells, cues, torch.tanh(maps / 4)], dim=1)))
        quarter = self.at_quarter(torch.cat([self.down(half), features], dim=1))
        return LOGIT_GAIN * F.pixel_shuffle(self.head(self.up(half + resize_like(quarter, half))), 2)


class SidecarSam2(SaliencyModel):
    """`network` and the options are the sidecar's."""

    pretrained_parts = ("sidecar.backbone", "sam")

    def __init__(self, network: nn.Module, *, width: int = 96, depth_extremes: bool = True) -> None:
        super().__init__(input_size=INPUT_SIZE)
        self.sidecar = Sidecar(network, width=width, depth_extremes=depth_extremes)
        self.sam, self.edges = Sam2(), EdgeNet()
        self.normalise = Normalise(self.sam.encoder)

    @property
    def backbone(self) -> nn.Module:  # type: ignore[override]
        """Both pretrained networks."""
        both = nn.ModuleList([self.sidecar.backbone, self.sam])
        both.training = self.sam.training
        return both

    def outputs(self, rgb: Tensor, depth: Tensor, side_outputs: bool) -> list[Tensor]:
        chosen = self.sidecar.outputs(*resized((rgb, depth), 16, SIDECAR_SCALE), side_outputs)  # type: ignore[call-arg, arg-type]
        drawn = self.draw(*resized((rgb, depth), 32), chosen[0])  # type: ignore[call-arg]
        return [resize_like(logits, rgb) for logits in ([drawn, *chosen] if side_outputs else [drawn])]

    def draw(self, rgb: Tensor, depth: Tensor, chosen: Tensor) -> Tensor:
        """Return sharp logits for the objects in the logits `chosen`. The sides must be multiples of 32."""
        cues = depth_cues(depth, robust=True, extremes=self.sidecar.depth_extremes)
        photo = self.normalise(relight(rgb, cues, tint=True, robust=True)[0])
        chosen = resize_like(chosen.to(rgb.dtype), cues)
        rough = F.avg_pool2d(chosen, 2).clamp(-SUREST_LOGIT, SUREST_LOGIT)
        drawn, features = self.sam(fast_layout(photo), soft_box(rough), rough)
        drawn = resize_like(drawn.to(rgb.dtype), cues)
        correction = self.edges(photo, cues[:, :CUES], torch.cat([chosen, drawn], dim=1), features)
        return resize_like(chosen / 2 + drawn, rgb) + correction

    def early_layers(self, count: int) -> list[nn.Module]:
        """The first blocks of both transformers."""
        encoder = [self.sam.encoder.patch_embed, *self.sam.encoder.blocks[:count]] if count else []  # type: ignore[index, misc]
        return [*self.sidecar.early_layers(count), *encoder]  # type: ignore[list-item]
