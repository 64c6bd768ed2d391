"""Puts one model into the text of a settings file, and leaves every other line as it is."""

import math
import textwrap

import yaml

_USUAL_INDENT = 2


def with_model(text: str, heading: str, body: str) -> str:
    """In the place of the model of that name, or else after the last. `heading` is its line, `name:`."""
    newline = "\r\n" if "\r\n" in text else "\n"
    root, (name,) = yaml.compose(text), yaml.safe_load(heading)
    top = root.value if isinstance(root, yaml.MappingNode) else []
    keys = [key for key, _ in top]
    models = next((value for key, value in top if key.value == "models"), None)
    entries = models.value if isinstance(models, yaml.MappingNode) else []
    old = next(((key, value) for key, value in entries if key.value == name), None)
    if isinstance(models, yaml.MappingNode) and models.flow_style:
        inline = yaml.safe_dump({name: yaml.safe_load(body)}, default_flow_style=True, width=math.inf)
        start = old[0].start_mark.index if old else text.index("{", models.start_mark.index) + 1
        end = old[1].end_mark.index if old else start
        return text[:start] + inline.strip()[1:-1] + ", " * bool(entries and not old) + text[end:]
    indent = entries[0][0].start_mark.column if entries else _USUAL_INDENT
    block = textwrap.indent(
        f"{heading}\n{textwrap.indent(body, ' ' * max(indent, _USUAL_INDENT))}", " " * indent
    )
    lines = (text if text.endswith("\n") or not text else text + newline).splitlines(keepends=True)
    if models is None:
        start = end = len(lines)
        block = f"models:\n{block}"
    else:
        last = old[0] if old else entries[-1][0] if entries else next(k for k in keys if k.value == "models")
        end = _end_of(last, [*keys, *(key for key, _ in entries)], lines)
        start = last.start_mark.line if old else end
    return "".join([*lines[:start], block.replace("\n", newline), *lines[end:]])


def _end_of(key: yaml.Node, keys: list[yaml.Node], lines: list[str]) -> int:
    """The line after a key's block. Comments that are not indented under it belong to what follows."""
    first = key.start_mark.line
    end = min((own.start_mark.line for own in keys if own.start_mark.line > first), default=len(lines))
    while end > first + 1 and not lines[end - 1].startswith(" " * (key.start_mark.column + 1)):
        if lines[end - 1].strip()[:1] not in ("", "#", "."):
            break
        end -= 1
    return int(end)
