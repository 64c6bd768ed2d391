"""Brokers accept a header whose name is not UTF-8. The library fails on it, and crashes if asked again."""

from collections.abc import Sequence
from typing import Any

from confluent_kafka import Message


def headers_of_all(messages: Sequence[Message]) -> list[Any]:
    """A message with such a name has no headers."""
    found: list[Any] = []
    unread = iter(messages)
    while len(found) < len(messages):
        try:
            found.extend(map(Message.headers, unread))  # Keeps what came before a failure.
        except (SystemError, UnicodeDecodeError):
            messages[len(found)].set_headers([])  # In place of the half-made list that would crash.
            found.append(None)
    return found


def headers_of(message: Message) -> Any:
    """Not a direct call, whose failure the interpreter may overlook."""
    return headers_of_all([message])[0]
