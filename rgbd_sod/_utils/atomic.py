"""Write files so that a kill or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: "str | os.PathLike[str]") -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to, and move it over `path` once it is whole.

    The hidden name is always the same, so the next write reuses whatever a kill left behind.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial.{path.name}")
    try:
        partial.touch()
        mode = (path if path.exists() else partial).stat().st_mode
        yield partial
        partial.chmod(mode)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: "str | os.PathLike[str]", content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
