"""A run's folder: the state that resumes it, and its log."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .._utils.atomic import write_text
from .._utils.tensor_files import check_version, read_tensors, write_tensors
from ..zoo.migrations import migrate

FORMAT_VERSION = 2
STATE, LOG = "training_state.safetensors", "log.jsonl"


def saved_identity(folder: Path) -> dict[str, Any]:
    """The identity of the run in a folder; empty if it holds none."""
    if not (folder / STATE).exists():
        return {}
    _, header = read_tensors(folder / STATE, header_only=True)
    check_version(header, FORMAT_VERSION, folder / STATE)
    return migrate(header["identity"], header["format_version"])


class RunFolder:
    """`identity` holds everything that must be equal for a saved state to belong to this run."""

    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self.folder, self.identity = folder, json.loads(json.dumps(identity))
        self.path = folder / STATE
        self.log: list[dict[str, Any]] = []

    def check(self) -> None:
        """Refuse a folder that holds anything but this same run."""
        if not self.path.exists():
            if self.folder.exists() and any(not path.name.startswith(".") for path in self.folder.iterdir()):
                raise FileExistsError(f"{self.folder} is not empty and holds no run to resume. Choose a new folder")
            return
        saved = saved_identity(self.folder)
        if changed := [key for key in saved if saved[key] != self.identity.get(key)]:
            details = "; ".join(f"{key} was {saved[key]}, now {self.identity.get(key)}" for key in changed)
            raise FileExistsError(
                f"{self.folder} holds another run ({details}). Repeat its settings to resume it, or choose a new folder"
            )

    def save(self, step: int, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler) -> None:
        tensors = {f"model.{key}": value for key, value in model.state_dict().items()}
        for index, slots in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{slot}": value for slot, value in slots.items()}
        header = {"identity": self.identity, "step": step, "scaler": scaler.state_dict(), "log": self.log}
        write_tensors(self.path, tensors, {"format_version": FORMAT_VERSION, **header})
        self._write_log()

    def restore(self, model: nn.Module, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler) -> int:
        """Load the saved state and return the number of steps done."""
        tensors, header = read_tensors(self.path)
        weights, slots = {}, {}  # type: ignore[var-annotated]
        for key, value in tensors.items():
            owner, name = key.split(".", 1)
            if owner == "model":
                weights[name] = value
            else:
                index, slot = name.split(".")
                slots.setdefault(int(index), {})[slot] = value.clone()
        model.load_state_dict(weights)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})
        scaler.load_state_dict(header["scaler"])
        self.log = header["log"]
        return header["step"]

    def record(self, entry: dict[str, Any]) -> None:
        self.log.append(entry)
        with (self.folder / LOG).open("a", encoding="utf-8") as file:
            print(json.dumps(entry), file=file)

    def _write_log(self) -> None:
        # Rewritten from the state, so that steps lost to a kill are not logged twice.
        write_text(self.folder / LOG, "".join(json.dumps(entry) + "\n" for entry in self.log))
