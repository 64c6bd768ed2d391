"""Back-off from a dependency that is away."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from consumer.errors import UnavailableError

_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 5.0


class Backoff:
    def __init__(self) -> None:
        self.error: UnavailableError | None = None
        """From the last attempt that could have ended the outage, or a later one."""
        self._wait = _FIRST_WAIT_SECONDS
        self._retry_at = 0.0

    @property
    def is_waiting(self) -> bool:
        return time.monotonic() < self._retry_at

    @contextmanager
    def attempt(self, *, is_proof: bool = True) -> Iterator[None]:
        """Swallows an `UnavailableError`. Without `is_proof`, success shows too little to end the outage."""
        try:
            yield
        except UnavailableError as error:
            self.error, self._retry_at = error, time.monotonic() + self._wait
            self._wait = min(2 * self._wait, _LONGEST_WAIT_SECONDS)
        else:
            if is_proof:
                self.error, self._wait = None, _FIRST_WAIT_SECONDS
