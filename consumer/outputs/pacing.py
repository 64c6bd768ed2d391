"""Keeps the page from holding up counting, with which it shares the interpreter."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_SHARE = 0.25
"""Of the time. By the clock, since a view keeps the interpreter while the host lets the process wait."""
_BURST_SECONDS = 3.0
"""Of work that need not wait: more than someone who clicks through an incident asks for."""


class Pacer:
    """For one thread."""

    def __init__(self) -> None:
        self._paid_until = time.monotonic()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Waits first, if earlier turns have used more than their share."""
        now = time.monotonic()
        time.sleep(max(self._paid_until - now - _BURST_SECONDS / _SHARE, 0))
        began = time.monotonic()
        try:
            yield
        finally:
            self._paid_until = max(self._paid_until, now) + (time.monotonic() - began) / _SHARE
