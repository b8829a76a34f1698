"""Pictures of a saliency map."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from .data.masks import to_grey

STYLES = ("soft", "mask", "cutout", "overlay")
TINT = (255, 40, 80)


def render(photo: np.ndarray, saliency: np.ndarray, style: str = "soft", threshold: float = 0.5) -> Image.Image:
    """Draw probabilities (H,W) as grey, as black and white, as the photo's alpha, or as a tint on the photo."""
    if style not in STYLES:
        raise ValueError(f"unknown style {style!r}; choose from {', '.join(STYLES)}")
    if style == "mask":
        return Image.fromarray((saliency > threshold).astype(np.uint8) * 255)
    grey = to_grey(saliency)
    if style == "soft":
        return Image.fromarray(grey)
    if style == "cutout":
        # Colour left under transparent pixels would hand the removed background to whoever gets the file.
        return Image.fromarray(np.dstack([photo * (grey > 0)[..., None], grey]))
    base = Image.fromarray(photo)
    return Image.composite(Image.new("RGB", base.size, TINT), base, Image.fromarray(grey // 2))


def contact_sheet(rows: Sequence[tuple[str, Sequence[Image.Image]]], cell: tuple[int, int] = (240, 180)) -> Image.Image:
    """Lay out rows of pictures, each row under its caption."""
    gap, caption_height = 4, 20
    pitch = cell[1] + caption_height + gap
    columns = max(len(pictures) for _, pictures in rows)
    sheet = Image.new("RGB", (columns * (cell[0] + gap) + gap, len(rows) * pitch), "white")
    draw = ImageDraw.Draw(sheet)
    for row, (caption, pictures) in enumerate(rows):
        draw.text((gap, row * pitch + 3), caption.encode(errors="replace").decode(), "black", font_size=13)
        for column, picture in enumerate(pictures):
            fitted = ImageOps.contain(picture, cell).convert("RGBA")
            sheet.paste(fitted, (gap + column * (cell[0] + gap), row * pitch + caption_height), fitted)
    return sheet
