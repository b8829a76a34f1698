"""Pictures of a saliency map. None of this needs torch."""

from .cutouts import cutout
from .pictures import STYLES, contact_sheet, depth_picture, render

__all__ = ["STYLES", "contact_sheet", "cutout", "depth_picture", "render"]
