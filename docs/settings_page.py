"""Writes the tables of settings.md from the settings' own fields: `python -m docs.settings_page`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from consumer.config.settings import Settings
from consumer.times import Duration

PAGE = Path(__file__).with_name("settings.md")
_MARK = "<!-- Below this line, make generate writes the tables. -->\n"


def generated() -> str:
    return PAGE.read_text("utf-8").partition(_MARK)[0] + _MARK + "\n".join(_tables(Settings, "", {})) + "\n"


def _tables(section: type[BaseModel], path: str, seen: dict[type, str]) -> Iterator[str]:
    yield from (
        "",
        f"## `{path}`" if path else "## Top level",
        "",
        "| Key | Default | Meaning |",
        "|---|---|---|",
    )
    below = []
    for key, field in section.model_fields.items():
        meaning = " ".join((field.description or "").split()).replace("|", "\\|")
        default = (
            "required" if field.is_required() else _spelled(field.get_default(call_default_factory=True))
        )
        if inner := _section_in(field.annotation):
            own = f"{path}.{key}".lstrip(".") + (".NAME" if get_origin(field.annotation) is dict else "")
            if seen.setdefault(inner, own) == own:
                below.append((inner, own))
            anchor = seen[inner].replace(".", "").lower()
            meaning = f"{meaning} Keys: [`{seen[inner]}`](#{anchor}).".strip()
        yield f"| `{key}` | {default} | {meaning} |"
    for inner, own in below:
        yield from _tables(inner, own, seen)


def _section_in(kind: Any) -> type[BaseModel] | None:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return kind
    return next(filter(None, map(_section_in, get_args(kind))), None)


def _spelled(value: object) -> str:
    if isinstance(value, BaseModel) or value in (None, "", [], {}):
        return ""
    if isinstance(value, Duration | str | list):
        return f"`{value}`"
    return f"`{json.dumps(to_jsonable_python(value))}`"


if __name__ == "__main__":
    PAGE.write_text(generated(), "utf-8")
