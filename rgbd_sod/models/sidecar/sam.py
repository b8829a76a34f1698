"""The parts of SAM 2 (Ravi et al., 2024) that draw one mask in a still image from a box and a rough mask."""

import math

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...layers.basic import fast_layout

WIDTH, HEADS = 256, 8
# The object score, the IoU and four masks. All take part in attention, but only the first mask is read.
OUTPUT_TOKENS, MASK_TOKEN = 6, 2
FINE_WIDTH = WIDTH // 8


class ChannelNorm(nn.LayerNorm):
    """Layer norm over the channels of B,C,H,W."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Attention(nn.Module):
    def __init__(self, inner: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(WIDTH, inner) for _ in range(3))
        self.out = nn.Linear(inner, WIDTH)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        projected = self.query(queries), self.key(keys), self.value(values)
        query, key, value = (x.unflatten(2, (HEADS, -1)).transpose(1, 2) for x in projected)
        return self.out(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class TwoWayBlock(nn.Module):
    """The tokens attend to each other and to the image, and then the image to them."""

    def __init__(self, first: bool) -> None:
        super().__init__()
        self.first = first
        self.among_tokens, self.to_image, self.to_tokens = (Attention(WIDTH // shrink) for shrink in (1, 2, 2))
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 8 * WIDTH), nn.ReLU(), nn.Linear(8 * WIDTH, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(4))

    def forward(self, tokens: Tensor, image: Tensor, prompts: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        if self.first:
            tokens = self.norms[0](self.among_tokens(tokens, tokens, tokens))
        else:
            tokens = self.norms[0](tokens + self.among_tokens(tokens + prompts, tokens + prompts, tokens))
        placed = image + places
        tokens = self.norms[1](tokens + self.to_image(tokens + prompts, placed, image))
        tokens = self.norms[2](tokens + self.mlp(tokens))
        return tokens, self.norms[3](image + self.to_tokens(placed, tokens + prompts, tokens))


class PromptEncoder(nn.Module):
    frequencies: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.randn(2, WIDTH // 2))
        self.corners = nn.Parameter(torch.randn(2, WIDTH))
        self.padding = nn.Parameter(torch.randn(1, WIDTH))
        self.mask = nn.Sequential(
            *(nn.Conv2d(1, 4, 2, 2), ChannelNorm(4), nn.GELU()),
            *(nn.Conv2d(4, 16, 2, 2), ChannelNorm(16), nn.GELU()),
            nn.Conv2d(16, WIDTH, 1),
        )

    def positions(self, points: Tensor) -> Tensor:
        """Encode ...,2 points (x, y) in [0, 1] as ...,WIDTH."""
        # Not a matrix product, which autocast would round to a tenth of a radian.
        angles = 2 * math.pi * ((2 * points - 1).unsqueeze(-1) * self.frequencies).sum(-2)
        return torch.cat([angles.sin(), angles.cos()], dim=-1)

    def grid(self, height: int, width: int) -> Tensor:
        y, x = (
            (torch.arange(n, device=self.corners.device, dtype=self.corners.dtype) + 0.5) / n for n in (height, width)
        )
        return self.positions(torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2).flatten(0, 1))

    def forward(self, box: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Take corners (B,2,2) and logits at stride 4. Return tokens (B,3,WIDTH) and a map at stride 16."""
        padding = self.padding.expand(box.shape[0], 1, -1)
        return torch.cat([self.positions(box) + self.corners, padding], dim=1), self.mask(mask)


class MaskDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.randn(OUTPUT_TOKENS, WIDTH))
        self.blocks = nn.ModuleList([TwoWayBlock(first=True), TwoWayBlock(first=False)])
        self.to_image, self.norm = Attention(WIDTH // 2), nn.LayerNorm(WIDTH)
        self.to_eighth, self.eighth_norm = nn.ConvTranspose2d(WIDTH, WIDTH // 4, 2, 2), ChannelNorm(WIDTH // 4)
        self.to_quarter = nn.ConvTranspose2d(WIDTH // 4, FINE_WIDTH, 2, 2)
        self.classifier = nn.Sequential(
            nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, FINE_WIDTH)
        )

    def forward(self, levels: list[Tensor], prompts: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        quarter, eighth, top = levels
        tokens = prompts = torch.cat([self.tokens.expand(top.shape[0], -1, -1), prompts], dim=1)
        image = top.flatten(2).transpose(1, 2)
        for block in self.blocks:
            tokens, image = block(tokens, image, prompts, places)
        tokens = self.norm(tokens + self.to_image(tokens + prompts, image + places, image))
        x = fast_layout(image.transpose(1, 2).unflatten(2, top.shape[2:]))
        x = F.gelu(self.eighth_norm(self.to_eighth(x) + eighth))
        x = F.gelu(self.to_quarter(x) + quarter)
        return (x * self.classifier(tokens[:, MASK_TOKEN])[..., None, None]).sum(1, keepdim=True), x


class Sam2(nn.Module):
    """SAM 2.1 with the Hiera-tiny encoder. The image's sides must be multiples of 32."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = timm.create_model("sam2_hiera_tiny")
        self.encoder.head = nn.Identity()
        widths = [level["num_chs"] for level in self.encoder.feature_info]  # type: ignore[union-attr]
        # SAM's two fine levels pass through two linear layers each, which are one here.
        necks = zip(widths, (FINE_WIDTH, WIDTH // 4, WIDTH, WIDTH), strict=True)
        self.neck = nn.ModuleList(nn.Conv2d(inputs, outputs, 1) for inputs, outputs in necks)
        self.prompt, self.decoder = PromptEncoder(), MaskDecoder()

    def forward(self, image: Tensor, box: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits (B,1,H/4,W/4) and the features that they come from (B,FINE_WIDTH,H/4,W/4).

        `image` is normalised, `box` holds two corners (x, y) in [0, 1], and `mask` is logits at stride 4.
        """
        levels = self.encoder.forward_intermediates(image, norm=False, intermediates_only=True)  # type: ignore[operator]
        quarter, eighth, top, coarsest = (layer(fast_layout(x)) for layer, x in zip(self.neck, levels, strict=True))
        prompts, rough = self.prompt(box, mask)
        top = top + F.interpolate(coarsest, scale_factor=2, mode="nearest") + rough
        return self.decoder([quarter, eighth, top], prompts, self.prompt.grid(*top.shape[2:]))
