"""Let Ctrl-C and a scheduler's stop signal land only where the work is in one piece."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def _handling(numbers: tuple[int, ...], handler: Any) -> Iterator[None]:
    # Only the main thread receives signals.
    numbers = numbers if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, before in earlier.items():
            signal.signal(number, before or signal.SIG_DFL)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back a signal until the block has ended."""
    received: list[int] = []
    with _handling((signal.SIGINT, signal.SIGTERM), lambda number, _: received.append(number)):
        yield
    if received:
        signal.raise_signal(received[0])


@contextmanager
def exiting_on_terminate() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit`, so that `except` and `finally` blocks run."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    with _handling((signal.SIGTERM,) if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL else (), leave):
        yield
