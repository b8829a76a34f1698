"""Keep what is said about a model true to the weights that it holds now."""

from dataclasses import dataclass, field, replace
from typing import Any

from torch import nn

from .._utils.tensor_files import checksum
from ..models.calling import unwrap


@dataclass(frozen=True)
class Origin:
    """How to rebuild a model, and where its weights came from. Every model that can be saved has one as `origin`."""

    architecture: str
    options: dict[str, Any]
    # The shipped weights ("architecture.tag") that the model holds or, if `tuned`, started from.
    base_weights: str | None = None
    tuned: bool = False
    training_data: str | None = None
    terms: str | None = None
    # Data set to metric to value, measured at `scored_size`.
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    scored_size: int | None = None
    # Identifies the weights that the fields above describe. None for an untrained model.
    fingerprint: str | None = None
    # The name of the module that registers a user's architecture. It is shown in an error, and never imported.
    defined_in: str | None = None


def fingerprint(model: nn.Module) -> str:
    return checksum(model.state_dict())


def origin_of(model: nn.Module) -> Origin:
    origin = getattr(model, "origin", None)
    if not isinstance(origin, Origin):
        raise ValueError(
            f"{type(model).__name__} can't be saved or trained, since nothing could rebuild it. "
            'Put @rgbd_sod.register_model("name") above its class'
        )
    return origin


def current_origin(model: Any) -> Origin:
    """Return the origin without any claim that a change of weights or input size has outdated."""
    origin, now = origin_of(model), fingerprint(model)
    if origin.fingerprint == now:
        return origin if origin.scored_size == model.input_size else replace(origin, scores={})
    return tuned_origin(origin, "unrecorded data" if origin.training_data else None, now)


def training_data_of(model: nn.Module) -> str | None:
    plain = unwrap(model)
    origin = getattr(plain, "origin", None)
    return current_origin(plain).training_data if isinstance(origin, Origin) and origin.training_data else None


def tuned_origin(origin: Origin, data: str | None, new_fingerprint: str) -> Origin:
    history = f"{origin.training_data}; then tuned on {data}" if origin.training_data else data
    return replace(origin, tuned=True, training_data=history, scores={}, scored_size=None, fingerprint=new_fingerprint)
