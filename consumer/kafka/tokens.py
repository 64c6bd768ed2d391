"""Bearer tokens for SASL/OAUTHBEARER, kept fresh for whichever connection asks."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

_RETRY_SECONDS = 2.0
_REFUSED_RETRY_SECONDS = 30.0


@dataclass(frozen=True)
class BearerToken:
    text: str = field(repr=False)
    expires_at: float
    """In seconds, by the wall clock."""


class TokenError(Exception):
    """Its message holds no secret."""


class Tokens:
    """Safe to share between threads. A token is renewed at half its life, and used until that succeeds."""

    def __init__(self, issue: Callable[[], BearerToken]) -> None:
        self._issue = issue
        self._lock = threading.Lock()
        self._token = BearerToken("", 0.0)
        self._asked_at = self._due_at = 0.0
        self._failure: str | None = None

    @property
    def obstacle(self) -> str | None:
        """Why there is no token to use."""
        return self._failure if time.time() >= self._token.expires_at else None

    def current(self) -> BearerToken:
        with self._lock:
            if time.time() >= self._due_at:
                self._renew()
            if obstacle := self.obstacle:
                raise TokenError(obstacle)
            return self._token

    def note_refused(self) -> None:
        """The next token may be taken, as after a change of keys or permissions."""
        self._due_at = min(self._due_at, self._asked_at + _REFUSED_RETRY_SECONDS)

    def _renew(self) -> None:
        self._asked_at = time.time()
        try:
            self._token, self._failure = self._issue(), None
            self._due_at = (self._asked_at + self._token.expires_at) / 2
        except TokenError as error:
            self._failure, self._due_at = str(error), time.time() + _RETRY_SECONDS
