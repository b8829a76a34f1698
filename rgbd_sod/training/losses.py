"""Losses on logits. Each takes one output or a model's list of side outputs, and sums over the list."""

from collections.abc import Callable, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ..models.calling import main_logits

Loss = Callable[[Any, Tensor], Tensor]


def _each(outputs: Tensor | Sequence[Tensor], mask: Tensor) -> list[Tensor]:
    """The maps among the outputs, at the mask's size. Sums over a whole image would overflow half precision."""
    first, *rest = outputs if isinstance(outputs, list | tuple) else [outputs]
    maps = [first, *(x for x in rest if isinstance(x, Tensor) and x.ndim == 4 and x.shape[1] == 1)]
    return [main_logits(logits, mask).float() for logits in maps]


def bce_loss(outputs: Tensor | Sequence[Tensor], mask: Tensor) -> Tensor:
    """Binary cross-entropy, the loss of both papers.

    Args:
        outputs: Logits (B,1,H,W), or a list of them. Smaller maps are enlarged to the mask's size.
        mask: B,1,H,W in [0, 1].
    """
    first, *rest = (F.binary_cross_entropy_with_logits(logits, mask.float()) for logits in _each(outputs, mask))
    return sum(rest, first)


def iou_loss(outputs: Tensor | Sequence[Tensor], mask: Tensor) -> Tensor:
    """One less the soft intersection over union, which weighs small objects as much as large ones.

    Args:
        outputs: Logits (B,1,H,W), or a list of them. Smaller maps are enlarged to the mask's size.
        mask: B,1,H,W in [0, 1].
    """
    mask = mask.float()

    def loss(probabilities: Tensor) -> Tensor:
        overlap = (probabilities * mask).sum((1, 2, 3))
        union = (probabilities + mask).sum((1, 2, 3)) - overlap
        return (1 - (overlap + 1) / (union + 1)).mean()

    first, *rest = (loss(logits.sigmoid()) for logits in _each(outputs, mask))
    return sum(rest, first)


def bce_iou_loss(outputs: Tensor | Sequence[Tensor], mask: Tensor) -> Tensor:
    """The sum of the two, which is the default loss of `train`.

    Args:
        outputs: Logits (B,1,H,W), or a list of them. Smaller maps are enlarged to the mask's size.
        mask: B,1,H,W in [0, 1].
    """
    return bce_loss(outputs, mask) + iou_loss(outputs, mask)


LOSSES = {"bce": bce_loss, "bce_iou": bce_iou_loss}
