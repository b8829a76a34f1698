"""A timm vision transformer as a source of feature maps at any size."""

import torch
import torch.nn.functional as F
from timm.models import VisionTransformer
from torch import Tensor, nn

from ...layers.basic import fast_layout


class ViTFeatures(nn.Module):
    """Returns the patch tokens after a half, three quarters and all of the blocks, as one map."""

    def __init__(self, vit: VisionTransformer) -> None:
        super().__init__()
        plain = vit.num_prefix_tokens == 1 and not vit.no_embed_class and isinstance(vit.norm_pre, nn.Identity)
        if not plain or vit.cls_token is None or vit.pos_embed is None:
            raise ValueError("this transformer can't be used: it needs one class token with a position, as in DINOv2")
        self.cls_token, self.pos_embed = vit.cls_token, vit.pos_embed
        self.patches, self.blocks, self.norm = vit.patch_embed.proj, vit.blocks, vit.norm
        self.patch_size, self.trained_grid = vit.patch_embed.patch_size[0], vit.patch_embed.grid_size
        self.taps = [len(self.blocks) * quarters // 4 - 1 for quarters in (2, 3, 4)]
        self.token_width, self.width = vit.embed_dim, len(self.taps) * vit.embed_dim

    def forward(self, image: Tensor, grid: tuple[int, int], extra: Tensor | None = None) -> Tensor:
        """Resize the image to `grid` patches and return B,width,*grid.

        `extra` (B,token_width,*grid) is added to the patch tokens after a third of the blocks.
        """
        image = F.interpolate(image, [cells * self.patch_size for cells in grid], mode="bilinear")
        positions = self.pos_embed[:, 1:].unflatten(1, self.trained_grid).permute(0, 3, 1, 2)
        patches = self.patches(image) + F.interpolate(positions, grid, mode="bicubic")
        class_token = (self.cls_token + self.pos_embed[:, :1]).expand(image.shape[0], -1, -1)
        tokens = torch.cat([class_token, patches.flatten(2).transpose(1, 2)], dim=1)
        tapped = []
        for index, block in enumerate(self.blocks):
            if extra is not None and index == len(self.blocks) // 3:
                tokens = tokens + F.pad(extra.flatten(2).transpose(1, 2), (0, 0, 1, 0))
            tokens = block(tokens)
            if index in self.taps:
                tapped.append(self.norm(tokens[:, 1:]))
        return fast_layout(torch.cat(tapped, dim=2).unflatten(1, grid).permute(0, 3, 1, 2))
