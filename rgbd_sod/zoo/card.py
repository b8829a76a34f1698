"""The model card beside saved weights."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from huggingface_hub import EvalResult, ModelCardData

from .._utils.markup import markdown_table, markdown_text
from ..metrics import METRICS, Scores
from .provenance import Origin
from .registry import ARCHITECTURES, hub_sources

GivenScores: TypeAlias = Mapping[str, Scores | Mapping[str, Any]]

TASK = "image-segmentation"


def plain_scores(scores: GivenScores) -> dict[str, dict[str, float]]:
    """Keep the metrics of each data set's `Scores` or dictionary."""
    plain = {}
    for name, given in scores.items():
        values = given.as_dict() if isinstance(given, Scores) else given
        known = {m: values[m] for m in METRICS if values.get(m) is not None} if isinstance(values, Mapping) else {}
        if not known or not all(hasattr(value, "__float__") for value in known.values()):
            raise ValueError(f"scores must map a data set's name to its Scores, or to some of {', '.join(METRICS)}")
        plain[str(name)] = {metric: float(value) for metric, value in known.items()}
    return plain


def _front_matter(origin: Origin) -> str:
    results = [
        EvalResult(TASK, "custom", " ".join(name.split()), metric, round(value, 4), metric_name=METRICS[metric])
        for name, values in origin.scores.items()
        for metric, value in values.items()
    ]
    # Without terms from us, only the user knows what their data allows.
    terms = {"license": "other", "license_name": "research-only"} if origin.terms else {"license": "unknown"}
    return ModelCardData(
        library_name="rgbd_sod",
        pipeline_tag=TASK,
        tags=["salient-object-detection", "rgb-d"],
        base_model=hub_sources(origin) or None,
        model_name=origin.architecture,
        eval_results=results or None,
        **terms,  # type: ignore[arg-type]
    ).to_yaml()


def model_card(origin: Origin, input_size: int, address: str) -> str:
    ours = ARCHITECTURES[origin.architecture].backbone is not None
    backbone = f"Backbone: {markdown_text(origin.options['backbone'])}. " if ours else ""
    own_code = "" if ours else f"# First import the code that registers {origin.architecture}.\n"
    sections = [
        f"---\n{_front_matter(origin)}\n---\n\n# {markdown_text(origin.architecture)}",
        "An RGB-D salient object detector: from a photo and its depth map, a mask of the object that draws the eye. "
        f"{backbone}Input size: {input_size}.",
        f"## Usage\n\n```python\nimport rgbd_sod\n\n{own_code}model = rgbd_sod.create_model({address!r})\n"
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
