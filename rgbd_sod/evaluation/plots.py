"""Precision-recall and F curves."""

import io

from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from .tables import Table


def _drawable(text: str) -> str:
    return text.encode(errors="replace").decode()  # a folder's name need not be valid Unicode


def draw_curves(table: Table) -> Image.Image:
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
            left.set(title=_drawable(name), xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1))
            right.set(title=_drawable(name), xlabel="Threshold", ylabel="F", xlim=(0, 255), ylim=(0, 1))
            # Set afterwards, since a legend drops labels that start with an underscore.
            legend = left.legend(left.lines, ["?"] * len(left.lines), loc="lower left")
            for text, method in zip(legend.get_texts(), table.scores, strict=True):
                text.set_text(_drawable(method))
        figure.savefig(png := io.BytesIO(), dpi=120, format="png")
    return Image.open(png)
