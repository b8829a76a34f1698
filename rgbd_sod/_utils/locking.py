"""Keep two writers out of one folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder, creating it if need be. The system releases the lock of a process that is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ".rgbd_sod.lock"
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise FileExistsError(f"{folder} is in use by another run. Wait for it, or choose another folder") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows can't remove an open file
            path.unlink()
        lock.release()
