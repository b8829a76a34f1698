"""Put a record's weights together from the pretrained networks and the files in the package."""

from torch import Tensor

from ..models.base import SaliencyModel
from .changes import apply_changes, base_checksum
from .provenance import Origin
from .records import WeightRecord


def shipped_origin(record: WeightRecord) -> Origin:
    return Origin(
        record.architecture,
        record.options,
        base_weights=record.name,
        training_data=record.training_data,
        terms=record.terms,
        scores=record.scores,
        scored_size=record.input_size,
    )


def pretrained_state(model: SaliencyModel) -> dict[str, Tensor]:
    """The tensors that `pretrained="backbone"` downloads."""
    prefixes = tuple(f"{part}." for part in model.pretrained_parts)
    return {key: value for key, value in model.state_dict().items() if key.startswith(prefixes)}


def base_state(record: WeightRecord, pretrained: dict[str, Tensor]) -> tuple[dict[str, Tensor], str]:
    """Return what a record's file changes, and its checksum. The tensors of `pretrained` may change in place."""
    earlier, prefix = record.earlier, record.continues_in
    if earlier is None:
        return dict(pretrained), base_checksum(pretrained, None)
    inner = {key.removeprefix(prefix): value for key, value in pretrained.items() if key.startswith(prefix)}
    outer = {key: value for key, value in pretrained.items() if not key.startswith(prefix)}
    continued = {prefix + key: value for key, value in trained_state(earlier, inner).items()}
    return outer | continued, base_checksum(outer, earlier.path)


def trained_state(record: WeightRecord, pretrained: dict[str, Tensor]) -> dict[str, Tensor]:
    state, checksum = base_state(record, pretrained)
    apply_changes(state, checksum, record.path)
    return state
