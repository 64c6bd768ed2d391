"""Progress and notes, on standard error so that results stay clean."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from consumer.text import printable

T = TypeVar("T")
_QUIET_SECONDS = 0.5
_LOG_EVERY_SECONDS = 10


def note(text: str) -> None:
    print("note:", printable(text), file=sys.stderr)


def tracked(steps: Iterable[tuple[T, float]], description: str) -> Iterator[T]:
    """Passes on each step's item. With it comes the share of the work, from 0 to 1, that it completes.

    Quick work shows nothing. Longer work shows a bar on a terminal, and a line now and then elsewhere.
    """
    remaining = iter(steps)
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if on_terminal else _LOG_EVERY_SECONDS)
    for item, done in remaining:
        yield item
        if time.monotonic() < due:
            continue
        if on_terminal:
            yield from _with_bar(remaining, description, done)
        else:
            print(f"{description}: {done:.0%}", file=sys.stderr)
            due = time.monotonic() + _LOG_EVERY_SECONDS


def _with_bar(steps: Iterator[tuple[T, float]], description: str, start: float) -> Iterator[T]:
    from rich import console, markup, progress

    stderr = console.Console(stderr=True)
    with progress.Progress(console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(markup.escape(description), total=1)
        bar.update(task, completed=start)
        for item, done in steps:
            yield item
            bar.update(task, completed=done)
