"""What goes to the terminal beside the results."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

_PATIENCE_SECONDS = 0.5


def say(text: str) -> None:
    from trodden.daemon.output.layout import printable

    print(f"trodden: {printable(text)}", file=sys.stderr, flush=True)


def table_width() -> int | None:
    """None in a pipe, where a row stays on one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def show(parts: Iterable[bytes | memoryview]) -> None:
    sys.stdout.buffer.writelines(parts)
    sys.stdout.buffer.flush()


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields `advance(done, total)`. The bar appears only on a terminal, and only if the job is long."""
    started = time.monotonic()
    draw: Callable[[int, int], None] | None = None

    def advance(done: int, total: int) -> None:
        nonlocal draw
        if not draw and sys.stderr.isatty() and time.monotonic() - started > _PATIENCE_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            task = bar.add_task(label)
            draw = lambda done, total: bar.update(task, completed=done, total=total or None)  # noqa: E731
        if draw:
            draw(done, total)

    with ExitStack() as stack:
        yield advance
