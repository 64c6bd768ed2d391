"""Fills the templates. Their engine and the chart library are imported late: most replicas never render."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from consumer.outputs.page import formats
from consumer.outputs.page.addresses import FileLinks

if TYPE_CHECKING:
    from jinja2 import Environment

_TONES = {"ok": "ok", "yellow": "yellow", "red": "red", "no harm": "ok", "harm": "red", "plain": "none plain"}
_IN_SINGLE_QUOTES = str.maketrans({"&": "&amp;", "'": "&#39;", "<": "&lt;"})


class _Assets(NamedTuple):
    style: str
    script: str
    policy: str


def render(template: str, **context: object) -> str:
    """A whole page. Unless `go` says otherwise, its links stay within it."""
    return _environment().get_template(template).render({"go": FileLinks()} | context)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup

    from consumer.outputs.page import charts, selection, triage

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        extensions=["jinja2.ext.do"],
    )
    style, script = (Markup(_read(*names)) for names in (["page.css"], ["readout.js", "live.js"]))
    policy = (
        f"default-src 'none'; style-src {formats.sha256(style)}; script-src {formats.sha256(script)}; "
        "img-src data:; form-action 'self'; base-uri about:"
    )
    environment.filters |= formats.FILTERS | {
        "tone": lambda status: _TONES.get(status, "none"),
        # JSON is full of double quotes, and escaping them would double a chart's size.
        "quoted": lambda text: Markup(text.translate(_IN_SINGLE_QUOTES)),
    }
    environment.globals |= {
        "assets": _Assets(style, script, policy),
        "draw": charts,
        "select": selection,
        "triage": triage,
    }
    return environment


def _read(*names: str) -> str:
    return "".join((files(__package__) / "assets" / name).read_text("utf-8") for name in names)
