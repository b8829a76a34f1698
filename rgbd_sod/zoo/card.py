"""The model card beside saved weights."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from .._utils.markup import markdown_table, markdown_text
from ..metrics import METRICS, Scores
from ..models.base import Origin

GivenScores: TypeAlias = Mapping[str, Scores | Mapping[str, Any]]

_FRONT_MATTER = """---
library_name: rgbd_sod
pipeline_tag: image-segmentation
tags:
- salient-object-detection
- rgb-d
---
"""


def plain_scores(scores: GivenScores) -> dict[str, dict[str, float]]:
    """Keep the metrics of each data set's `Scores` or dictionary."""
    plain = {}
    for name, given in scores.items():
        values = given.as_dict() if isinstance(given, Scores) else given
        if not isinstance(values, Mapping) or not set(values) & set(METRICS):
            raise ValueError(f"scores must map a data set's name to its Scores, or to some of {', '.join(METRICS)}")
        plain[str(name)] = {metric: float(values[metric]) for metric in METRICS if values.get(metric) is not None}
    return plain


def model_card(origin: Origin, input_size: int, address: str) -> str:
    sections = [
        f"{_FRONT_MATTER}\n# {markdown_text(origin.architecture)}",
        "An RGB-D salient object detector: from a photo and its depth map, a mask of the object that draws the eye. "
        f"Backbone: {markdown_text(origin.options['backbone'])}. Input size: {input_size}.",
        f"## Usage\n\n```python\nimport rgbd_sod\n\nmodel = rgbd_sod.create_model({address!r})\n"
        'saliency = rgbd_sod.predict(model, "photo.jpg", "depth.png")\n```',
        "## Training",
    ]
    if origin.base_weights:
        sections.append(f"{'Fine-tuned from' if origin.tuned else 'The weights'} {markdown_text(origin.base_weights)}.")
    sections.append(f"Training data: {markdown_text(origin.training_data or 'not recorded')}.")
    if origin.terms:
        sections.append(f"Terms: {markdown_text(origin.terms)}")
    sections += [
        "## Scores",
        _score_table(origin.scores) if origin.scores else "None are recorded for these weights.\n",
    ]
    return "\n\n".join(sections)


def _score_table(scores: dict[str, dict[str, float]]) -> str:
    metrics = [metric for metric in METRICS if any(metric in values for values in scores.values())]
    rows = [
        [markdown_text(name), *(f"{values[metric]:.3f}" if metric in values else "" for metric in metrics)]
        for name, values in scores.items()
    ]
    return markdown_table(["Data set", *(METRICS[metric] for metric in metrics)], rows)
