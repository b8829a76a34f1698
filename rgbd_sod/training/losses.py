"""Losses on logits. Each takes one output or a model's list of side outputs, and sums over the list."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor


def _each(outputs: Tensor | Sequence[Tensor]) -> list[Tensor]:
    # Sums over a whole image overflow half precision.
    return [logits.float() for logits in ([outputs] if isinstance(outputs, Tensor) else outputs)]


def bce_loss(outputs: Tensor | Sequence[Tensor], mask: Tensor) -> Tensor:
    """Binary cross-entropy, the loss of both papers."""
    first, *rest = (F.binary_cross_entropy_with_logits(logits, mask.float()) for logits in _each(outputs))
    return sum(rest, first)


def iou_loss(outputs: Tensor | Sequence[Tensor], mask: Tensor) -> Tensor:
    """One less the soft intersection over union, which weighs small objects as much as large ones."""
    mask = mask.float()

    def loss(probabilities: Tensor) -> Tensor:
        overlap = (probabilities * mask).sum((1, 2, 3))
        union = (probabilities + mask).sum((1, 2, 3)) - overlap
        return (1 - (overlap + 1) / (union + 1)).mean()

    first, *rest = (loss(logits.sigmoid()) for logits in _each(outputs))
    return sum(rest, first)


def bce_iou_loss(outputs: Tensor | Sequence[Tensor], mask: Tensor) -> Tensor:
    """The sum of the two, which the shipped weights were trained with."""
    return bce_loss(outputs, mask) + iou_loss(outputs, mask)


LOSSES = {"bce": bce_loss, "bce_iou": bce_iou_loss}
