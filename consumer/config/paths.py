"""The spelling of a place in a message: `user.age`, `proba[1]`, `rows[*].score`, `$key`, `$headers.model`."""

import re
from enum import Enum
from typing import Annotated, TypeAlias

from pydantic import AfterValidator


class Selector(Enum):
    EACH = "[*]"
    MAX = "[max]"
    ARGMAX = "[argmax]"
    ONLY = "[only]"
    """The item of a list of one, or else the value itself. Formats add it; settings never hold it."""
    KEY = "$key"
    TYPE = "$type"
    HEADERS = "$headers."


PathStep: TypeAlias = str | int | Selector
PathSteps: TypeAlias = tuple[PathStep, ...]

OUTSIDE_BODY = (Selector.KEY, Selector.TYPE, Selector.HEADERS)

_STEP = re.compile(r'(?:^|\.)([^.\[\]]+)|\["([^"]+)"\]|\[([0-9]{1,6})\]|(\[(?:\*|max|argmax)\])')


def parse_path(text: str) -> PathSteps:
    if text in (Selector.KEY.value, Selector.TYPE.value):
        return (Selector(text),)
    if text.startswith(Selector.HEADERS.value):
        return (Selector.HEADERS, text.removeprefix(Selector.HEADERS.value))
    if not text or _STEP.sub("", text):
        raise ValueError(
            f"{text!r} is not a path: write keys joined by dots, with [0], [*], [max] or [argmax] "
            'after a list, ["a key [with brackets]"], '
            "or $key, $type or $headers.NAME"
        )
    steps: PathSteps = tuple(
        key or quoted or (Selector(mark) if mark else int(index))
        for key, quoted, index, mark in _STEP.findall(text)
    )
    if steps.count(Selector.EACH) > 1 or {Selector.MAX, Selector.ARGMAX} & set(steps[:-1]):
        raise ValueError(f"{text!r} is not a path: [*] may stand once, and [max] or [argmax] only at the end")
    return steps


def spell_path(steps: PathSteps) -> str:
    if steps[:1] == (Selector.HEADERS,):
        return f"{Selector.HEADERS.value}{steps[1]}"
    return "".join(map(_spelled, steps)).removeprefix(".")


def _spelled(step: PathStep) -> str:
    if isinstance(step, str):
        return f'["{step}"]' if "[" in step or "]" in step else f".{step}"
    return step.value if isinstance(step, Selector) else f"[{step}]"


def _checked(text: str) -> str:
    parse_path(text)
    return text


EventPath = Annotated[str, AfterValidator(_checked)]
