"""Decide whether a call to `train` continues the run in its folder, and what it then starts from."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.checks import listing
from .._utils.tensor_files import read_tensors
from ..zoo.migrations import migrate
from ..zoo.provenance import Origin, current_origin, origin_of
from ..zoo.records import find_record
from ..zoo.registry import build
from ..zoo.saving import WEIGHTS
from ..zoo.shipped import shipped_origin
from .batches import Batches
from .identity import differences, is_newer_default
from .sources import UNKNOWN, Files
from .state import RunState, early_data_identity


def saved_fingerprint(folder: Path) -> str | None:
    return (
        read_tensors(folder / WEIGHTS, header_only=True)[1].get("fingerprint") if (folder / WEIGHTS).exists() else None
    )


def _refuse(folder: Path, reasons: list[str]) -> FileExistsError:
    return FileExistsError(
        f"{folder} holds another run ({'; '.join(reasons)}). Repeat its settings and data to resume it, "
        "or choose a new folder"
    )


def check_same_run(folder: Path, header: dict[str, Any], identity: dict[str, Any]) -> dict[str, Any]:
    """Return the identity that the run goes on with. Its state holds its weights, so today's defaults don't matter."""
    saved, now = header["identity"], migrate(identity, header["began_in"])
    if is_newer_default(now["weights"], saved["weights"]):
        size = saved["size"] if now["size"] == find_record(now["weights"]).input_size else now["size"]
        now = now | {"weights": saved["weights"], "options": saved["options"], "size": size}
    if now["weights"] and now["weights"] == saved_fingerprint(folder):  # the run's own result, to be trained further
        now = now | {"weights": saved["weights"]}
    if is_newer_default(now["teacher"], saved["teacher"]):
        now = now | {"teacher": saved["teacher"]}
    if reasons := differences(saved, now):
        raise _refuse(folder, reasons)
    return now


def starting_origin(model: Any, header: dict[str, Any]) -> Origin:
    if header.get("origin"):
        return Origin(**header["origin"])
    if "." in str(weights := header.get("identity", {}).get("weights")):
        return shipped_origin(find_record(weights))
    origin = current_origin(model) if origin_of(model).fingerprint else origin_of(model)
    return replace(origin, options=header["identity"]["options"]) if header else origin


def working_copy(model: Any, identity: dict[str, Any]) -> Any:
    """A float32 copy to train, built anew if the run began with other options than the model has."""
    if migrated_options(model, identity):
        working = build(identity["architecture"], identity["options"], pretrained_backbone=False)
        frozen = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
        for name, parameter in working.named_parameters():
            parameter.requires_grad_(name not in frozen)
    else:
        working = copy.deepcopy(model).float()
    working.input_size = identity["size"]
    return working


def migrated_options(model: Any, identity: dict[str, Any]) -> bool:
    return any(
        isinstance(value, bool) and value != identity["options"][key] for key, value in model.origin.options.items()
    )


def check_same_data(state: RunState, header: dict[str, Any], saved: np.ndarray | None, batches: Batches) -> None:
    """Refuse data that has changed since the run trained on it. What it has not yet read may change."""
    source, now = batches.source, state.checksums
    if saved is None:
        described = early_data_identity(source.samples) if isinstance(source, Files) else source.describe()
        if described != header["identity"]["data"]:
            raise _refuse(state.folder, [f"data was {header['identity']['data']}, now {described}"])
        return
    if len(saved) != len(now):
        raise _refuse(state.folder, [f"data was {len(saved)} images, now {len(now)}"])
    changed = (saved != now) & (saved != UNKNOWN) & (now != UNKNOWN)
    if len(trained_on := [index for index in sorted(batches.seen_within(state.step)) if changed[index]]):
        raise _refuse(state.folder, [f"data was different for {listing(map(source.name, trained_on), 3)}"])
    state.checksums = np.where(now == UNKNOWN, saved, now)
    if isinstance(source, Files):
        for index in np.flatnonzero(changed):
            if source.samples[index].mask is None and (stale := source.labelled[index].mask):
                stale.unlink(missing_ok=True)  # the teacher's, for the photo as it was
