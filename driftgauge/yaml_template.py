"""YAML from a template. `<< value >>` is always quoted as needed, and `{{ }}` is left to Alertmanager."""

import math
import re
from importlib.resources import files

import yaml


def render(package: str, name: str, **values: object) -> str:
    from jinja2 import StrictUndefined, Template  # Slow to import, and most commands write no YAML.

    template: Template = Template(
        (files(package) / name).read_text("utf-8"),
        variable_start_string="<<",
        variable_end_string=">>",
        line_statement_prefix="%",
        undefined=StrictUndefined,
        finalize=inline,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return template.render(values)


def inline(value: object) -> str:
    """On one line, and quoted unless it plainly stays the text that it is."""
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    text = str(value)
    if re.fullmatch(r"\w[\w.-]*(:\d+)?", text, re.ASCII) and _stays_text(text):
        return text
    return yaml.safe_dump(text, default_style='"', width=math.inf, allow_unicode=True).strip()


def _stays_text(word: str) -> bool:
    return isinstance(node := yaml.compose(word), yaml.ScalarNode) and node.tag.endswith(":str")
