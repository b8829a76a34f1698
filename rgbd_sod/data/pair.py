"""The one reading path for a photo and its depth map. It needs no torch."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from .._utils.checks import check_size
from .alignment import align, upright
from .decode import Decoded, Source, decode
from .depth import scale_depth, single_channel
from .pixels import split_alpha, to_8bit


@dataclass(frozen=True)
class Pair:
    """An upright uint8 H,W,3 photo with its raw H,W depth, and the photo as it was stored."""

    photo: np.ndarray
    depth: np.ndarray | None
    stored_photo: Decoded

    @property
    def alpha(self) -> np.ndarray | None:
        """The photo's own upright uint8 H,W opacity, if it has any."""
        alpha = split_alpha(upright(self.stored_photo.pixels, self.stored_photo.orientation))[1]
        # A fourth channel of zeros is padding, as in many cameras' frames.
        return None if alpha is None or not alpha.any() else to_8bit(alpha, self.stored_photo.name)

    def resized(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return new float32 arrays in [0, 1], 3,S,S and 1,S,S. No depth is all zeros."""
        return self.resized_photo(check_size(size)), self.resized_depth(size)

    def resized_photo(self, size: int) -> np.ndarray:
        photo = Image.fromarray(self.photo).resize((size, size), Image.Resampling.BILINEAR)
        rgb = np.asarray(photo).transpose(2, 0, 1).astype(np.float32, order="C")
        rgb /= 255
        return rgb

    def resized_depth(self, size: int) -> np.ndarray:
        depth = None if self.depth is None else scale_depth(self.depth, size)
        return np.zeros((1, size, size), np.float32) if depth is None else depth[None]


def read_pair(
    image: Source, depth_map: "Source | None" = None, *, channel_order: str = "rgb", stretch_depth: bool = False
) -> Pair:
    """Read and check a photo and its depth map.

    Args:
        image: The photo: a path, a Pillow image, or an array or tensor shaped H,W or H,W,C or C,H,W.
        depth_map: Its depth in any unit, likewise, or None if there is none.
        channel_order: "bgr" for an array from OpenCV.
        stretch_depth: Accept depth of another shape than the photo's, as the same view.
    """
    if channel_order not in ("rgb", "bgr"):
        raise ValueError(f"channel_order must be 'rgb' or 'bgr', got {channel_order!r}")
    stored = decode(image, "photo")
    colour, _ = split_alpha(upright(stored.pixels, stored.orientation))
    depth = None
    if depth_map is not None:
        stored_depth = decode(depth_map, "depth")
        try:
            pixels = single_channel(stored_depth.pixels, stored_depth.name)
        except ValueError as error:
            if colour.ndim == 2 and stored_depth.pixels.ndim == 3:
                raise ValueError(f"{error}. {stored.name} has one channel: are the two swapped?") from None
            raise
        depth = align(Decoded(pixels, stored_depth.name, stored_depth.orientation), stored, stretch=stretch_depth)
    colour = to_8bit(colour, stored.name)
    if colour.ndim == 2:
        colour = np.repeat(colour[..., None], 3, axis=2)
    # Files and Pillow images say what their channels are; only arrays can be BGR.
    elif channel_order == "bgr" and hasattr(image, "shape"):
        colour = np.stack([colour[..., 2], colour[..., 1], colour[..., 0]], axis=2)
    return Pair(colour, depth, stored)
