"""What tells one run's model and data from another's."""

import zlib
from typing import Any

from ..data.folders import Sample
from ..inference.engines import placement
from ..models.base import SaliencyModel
from ..zoo.factory import create_model
from ..zoo.provenance import current_origin, origin_of
from ..zoo.records import weight_records


def model_identity(model: SaliencyModel) -> dict[str, Any]:
    origin = origin_of(model)
    # An untrained model's random weights differ each time it is built, and a resumed run replaces them anyway.
    weights = None
    if origin.fingerprint:
        now = current_origin(model)
        weights = now.base_weights if now.base_weights and not now.tuned else now.fingerprint
    return {"architecture": origin.architecture, "options": origin.options, "weights": weights}


def data_identity(samples: list[Sample]) -> str:
    """All the names and a few files' bytes: it tells data sets apart, yet lets one be moved or a bad file be mended."""
    checksum = zlib.crc32(ascii([(s.name, s.depth is None, s.mask is None) for s in samples]).encode())
    for sample in (samples[0], samples[len(samples) // 2], samples[-1]):
        for path in filter(None, (sample.photo, sample.depth, sample.mask)):
            checksum = zlib.crc32(path.read_bytes(), checksum)
    return f"{len(samples)} images ({checksum:08x})"


def as_started(model: SaliencyModel, weights: str | None) -> SaliencyModel:
    """A name without a tag moves on to newer weights, but a run goes on from the `weights` that it began with."""
    tags = [record.name for record in weight_records() if record.architecture == origin_of(model).architecture]
    if not model.unpinned or weights not in tags[1:] or model_identity(model)["weights"] != tags[0]:
        return model
    earlier = create_model(str(weights), input_size=model.input_size).to(placement(model)[0])
    for new, old in zip(model.parameters(), earlier.parameters(), strict=True):
        old.requires_grad_(new.requires_grad)
    return earlier
