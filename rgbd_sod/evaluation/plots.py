"""Precision-recall and F curves."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .._utils.atomic import replacing
from .tables import Table


def save_curves(table: Table, path: Path) -> None:
    """Draw a row for each data set: precision against recall, and F against the threshold."""
    # Names are text, whatever dollar signs they hold.
    with rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = Figure(figsize=(10, 4 * len(table.data_sets)), layout="constrained")
        for name, (left, right) in zip(
            table.data_sets, figure.subplots(len(table.data_sets), 2, squeeze=False), strict=True
        ):
            for row in table.scores.values():
                left.plot(row[name].recall, row[name].precision)
                right.plot(row[name].f_curve)
            left.set(title=name, xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1))
            right.set(title=name, xlabel="Threshold", ylabel="F", xlim=(0, 255), ylim=(0, 1))
            # Set afterwards, since a legend drops labels that start with an underscore.
            legend = left.legend(left.lines, ["?"] * len(left.lines), loc="lower left")
            for text, method in zip(legend.get_texts(), table.scores, strict=True):
                text.set_text(method)
        with replacing(path) as partial:
            figure.savefig(partial, dpi=120)
