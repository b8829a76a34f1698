"""Pictures of a saliency map."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from ..data.masks import to_grey
from ..data.pair import Pair
from .cutouts import cutout

STYLES = ("soft", "mask", "cutout", "overlay")
TINT = (255, 40, 80)


def render(photo: np.ndarray, saliency: np.ndarray, style: str = "soft", threshold: float = 0.5) -> Image.Image:
    """Draw probabilities (H,W) as grey, as black and white, as the photo's alpha, or as a tint on the photo.

    Args:
        photo: Uint8 H,W,3.
        saliency: H,W in [0, 1].
        style: "soft", "mask", "cutout" or "overlay", for those four.
        threshold: For "mask": the probability above which a pixel is white.
    """
    if style not in STYLES:
        raise ValueError(f"unknown style {style!r}; choose from {', '.join(STYLES)}")
    if style == "mask":
        return Image.fromarray((saliency > threshold).astype(np.uint8) * 255)
    if style == "cutout":
        return cutout(photo, saliency)
    grey = to_grey(saliency)
    if style == "soft":
        return Image.fromarray(grey)
    base = Image.fromarray(photo)
    return Image.composite(Image.new("RGB", base.size, TINT), base, Image.fromarray(grey // 2))


def contact_sheet(
    rows: Sequence[tuple[str, Sequence[Image.Image]]], cell: tuple[int, int] = (240, 180), headings: Sequence[str] = ()
) -> Image.Image:
    """Lay out rows of pictures, each row under its caption.

    Args:
        rows: Each is a caption and its pictures.
        cell: The width and height that each picture is fitted into.
        headings: A line above each column.
    """
    gap, line = 4, 20
    top, pitch = line * bool(headings), cell[1] + gap + line * any(caption for caption, _ in rows)
    columns = max(len(pictures) for _, pictures in rows)
    sheet = Image.new("RGB", (columns * (cell[0] + gap) + gap, top + len(rows) * pitch), "white")

    def write(text: str, x: int, y: int) -> None:
        ImageDraw.Draw(sheet).text(
            (x, y + 3), " ".join(text.encode(errors="replace").decode().split()), "black", font_size=13
        )

    for column, heading in enumerate(headings):
        write(heading, gap + column * (cell[0] + gap), 0)
    for row, (caption, pictures) in enumerate(rows):
        write(caption, gap, top + row * pitch)
        for column, picture in enumerate(pictures):
            fitted = ImageOps.contain(picture, cell).convert("RGBA")
            sheet.paste(fitted, (gap + column * (cell[0] + gap), top + (row + 1) * pitch - cell[1] - gap), fitted)
    return sheet


def depth_picture(pair: Pair) -> Image.Image:
    """The depth as a model sees it, at the photo's shape; black if there is none."""
    return Image.fromarray(to_grey(pair.resized_depth(512)[0])).resize(pair.photo.shape[1::-1])
