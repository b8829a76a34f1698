"""One record for each set of shipped weights."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WEIGHTS_FOLDER = Path(__file__).with_name("weights")
RECORDS_FILE = WEIGHTS_FOLDER / "records.json"


@dataclass(frozen=True)
class WeightRecord:
    """One set of trained weights: where it lives, how it was made, and what it scores."""

    architecture: str
    tag: str
    # A file in the package that lists changes to a base, or "hf-hub:owner/repo@revision".
    source: str
    options: dict[str, Any]
    backbone_commit: str
    input_size: int
    parameters: int
    training_data: str
    terms: str
    recipe: str
    scores: dict[str, dict[str, float]]
    # From 640x480 arrays to the mask with `Predictor`, on the machine that docs/speed.md names.
    milliseconds: float | None = None
    # The earlier weights that these were trained from, and that their file changes: a tag, or "architecture.tag".
    continues: str | None = None
    # If the earlier weights are only part of this model, what their keys start with.
    continues_in: str = ""

    @property
    def name(self) -> str:
        return f"{self.architecture}.{self.tag}"

    @property
    def path(self) -> Path:
        return WEIGHTS_FOLDER / self.source

    @property
    def earlier(self) -> "WeightRecord | None":
        if self.continues is None:
            return None
        return find_record(self.continues if "." in self.continues else f"{self.architecture}.{self.continues}")


def weight_records() -> list[WeightRecord]:
    """Every record. An architecture's first is its default."""
    return [WeightRecord(**entry) for entry in json.loads(RECORDS_FILE.read_text(encoding="utf-8"))]


def find_record(name: str) -> WeightRecord:
    records = weight_records()
    for record in records:
        if name in (record.name, record.architecture):
            return record
    raise ValueError(f"there are no trained weights for {name!r}; choose from {', '.join(r.name for r in records)}")
