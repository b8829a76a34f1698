"""A comparison as Markdown, CSV and LaTeX."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields

from .._utils.markup import csv_text, latex_text, markdown_table, markdown_text
from ..metrics import METRICS, ImageScores, Scores

USUAL_METRICS = ("s_measure", "max_f", "weighted_f", "max_e", "mae")
# Each optional column, and its heading.
COSTS = {"parameters": "Params (M)", "flops": "FLOPs (G)", "speed": "FPS"}


@dataclass(frozen=True)
class Table:
    """`scores[method][data set]`, and for each method that is a model, what it was trained on and what it costs."""

    scores: dict[str, dict[str, Scores]]
    trained_on: dict[str, str]
    metrics: Sequence[str] = USUAL_METRICS
    cost_columns: Sequence[str] = ()
    costs: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def data_sets(self) -> list[str]:
        return list(next(iter(self.scores.values())))

    def is_best(self, method: str, data_set: str, metric: str) -> bool:
        """Methods that tie at the three decimals shown are all best."""
        if getattr(self.scores[method][data_set], metric) is None:
            return False
        values = {name: round(getattr(row[data_set], metric), 3) for name, row in self.scores.items()}
        return values[method] == (min if metric == "mae" else max)(values.values())

    def _costs(self, method: str) -> list[float | None]:
        return [self.costs.get(method, {}).get(cost) for cost in self.cost_columns]

    def _cells(self, method: str, bold: Callable[[str], str]) -> list[str]:
        return ["-" if cost is None else f"{cost:.{1 if cost >= 1 else 3}f}" for cost in self._costs(method)] + [
            (bold if self.is_best(method, data_set, metric) else str)(f"{getattr(scores, metric):.3f}")
            for data_set, scores in self.scores[method].items()
            for metric in self.metrics
        ]

    def _notes(self) -> list[str]:
        notes = []
        for method, row in self.scores.items():
            if method in self.trained_on:
                notes.append(f"Training data of {method}: {self.trained_on[method]}.")
            if without := [name for name, scores in row.items() if scores.used_depth is False]:
                notes.append(f"No depth was given to {method} on {', '.join(without)}.")
        return notes

    def markdown(self) -> str:
        header = [f"{markdown_text(name)} {METRICS[metric]}" for name in self.data_sets for metric in self.metrics]
        rows = [[markdown_text(method), *self._cells(method, "**{}**".format)] for method in self.scores]
        return markdown_table(["Method", *map(COSTS.__getitem__, self.cost_columns), *header], rows) + "".join(
            f"\n{markdown_text(note)}\n" for note in self._notes()
        )

    def latex(self) -> str:
        """A tabular that needs no package."""
        width, costs = len(self.metrics), [COSTS[cost] for cost in self.cost_columns]
        rows = [
            [
                "",
                *[""] * len(costs),
                *(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(name)}}}" for name in self.data_sets),
            ],
            ["Method", *costs, *(METRICS[metric] for _ in self.data_sets for metric in self.metrics)],
            *([latex_text(method), *self._cells(method, r"\textbf{{{}}}".format)] for method in self.scores),
        ]
        first, second, *body = (" & ".join(row) + r" \\" for row in rows)
        columns = "l" + "r" * len(costs) + ("|" + "c" * width) * len(self.data_sets)
        lines = [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\hline",
            first,
            second,
            r"\hline",
            *body,
            r"\hline",
            r"\end{tabular}",
        ]
        return "\n".join([*lines, *(rf"\par{{\footnotesize {latex_text(note)}}}" for note in self._notes())]) + "\n"

    def csv(self) -> str:
        """Every metric, with a row for each method and data set. The `best` column lists where the row leads."""
        rows = [
            [
                method,
                name,
                *scores.as_dict().values(),
                " ".join(m for m in METRICS if self.is_best(method, name, m)),
                self.trained_on.get(method, ""),
                *self._costs(method),
            ]
            for method, row in self.scores.items()
            for name, scores in row.items()
        ]
        return _csv(
            ["method", "data_set", *METRICS, "count", "used_depth", "best", "trained_on", *self.cost_columns], rows
        )

    def images_csv(self) -> str:
        """A row for each method, data set and image."""
        columns = [field.name for field in fields(ImageScores)]
        rows = (
            [method, name, *(getattr(image, column) for column in columns)]
            for method, row in self.scores.items()
            for name, scores in row.items()
            for image in scores.images
        )
        return _csv(["method", "data_set", *columns], rows)


def _csv(header: list[str], rows: Iterable[list[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    for row in rows:
        writer.writerow(csv_text(x) if isinstance(x, str) else f"{x:.5f}" if isinstance(x, float) else x for x in row)
    return text.getvalue()
