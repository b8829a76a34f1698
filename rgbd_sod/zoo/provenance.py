"""Keep what is said about a model true to the weights that it holds now."""

import zlib
from dataclasses import replace

import torch
from torch import nn

from ..models.base import Origin, SaliencyModel


def fingerprint(model: nn.Module) -> str:
    checksum = 0
    for _, value in sorted(model.state_dict().items()):
        checksum = zlib.crc32(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"


def origin_of(model: SaliencyModel) -> Origin:
    origin = getattr(model, "origin", None)
    if origin is None:
        raise ValueError("only a model from create_model can be saved or trained: this one can't be rebuilt")
    return origin


def current_origin(model: SaliencyModel) -> Origin:
    """Return the origin without any claim that a change of weights or input size has outdated."""
    origin, now = origin_of(model), fingerprint(model)
    if origin.fingerprint == now:
        return origin if origin.scored_size == model.input_size else replace(origin, scores={})
    return tuned_origin(origin, "unrecorded data" if origin.training_data else None, now)


def tuned_origin(origin: Origin, data: str | None, new_fingerprint: str) -> Origin:
    history = f"{origin.training_data}; then tuned on {data}" if origin.training_data else data
    return replace(origin, tuned=True, training_data=history, scores={}, scored_size=None, fingerprint=new_fingerprint)
