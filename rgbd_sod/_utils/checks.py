"""Checks of arguments, and the wording of their errors."""

import os
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any, TypeAlias

PathLike: TypeAlias = "str | os.PathLike[str]"

MIN_SIZE, MAX_SIZE = 32, 2048


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if not any(value == choice and type(value) is type(choice) for choice in choices):
        raise ValueError(f"{option}={value!r} is not valid; choose from {', '.join(map(repr, choices))}")


def check_whole(option: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{option} must be a whole number from {least} to {most}, got {value!r}")
    return int(value)


def check_size(size: object) -> int:
    return check_whole("the input size", size, MIN_SIZE, MAX_SIZE)


def listing(items: Iterable[object], most: int = 20) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
