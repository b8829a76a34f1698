"""Keep users' text as text in each format that we write."""

import re
from collections.abc import Sequence

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    # At the start of a row these would be read as arguments of the \\ before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]+", " ", text)


def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|&~$#])", r"\\\1", _one_line(text))
    return escaped.replace("<", "&lt;").replace(">", "&gt;")


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _one_line(text))


def csv_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return "'" + text if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Cells must already be escaped."""
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
