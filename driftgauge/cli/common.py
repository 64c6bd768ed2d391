"""Options and printing that commands share."""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import Field, fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from consumer.text import printable
from driftgauge.options import AlertLevel

if TYPE_CHECKING:
    from rich.console import Console


DRIFT_EXIT_STATUS = 3

SettingsFile = Annotated[Path, Option("-c", "--config", metavar="FILE", help="The settings file.")]
Model = Annotated[str | None, Option(help="The model, where the settings have several.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
FailOn = Annotated[AlertLevel | None, Option(help="Exit with 3 on a verdict of this level or worse.")]
Author = Annotated[str | None, Option(help="Who says so. Default: your login name.")]
Since = Annotated[str | None, Option(metavar="TIME", help="From this event time, such as 2026-03-01.")]
Until = Annotated[str | None, Option(metavar="TIME", help="Up to this event time, and without it.")]

Command = Callable[..., None]


def with_option_groups(*without: str) -> Callable[[Command], Command]:
    """A parameter whose type is a dataclass of `driftgauge.options` becomes a flag for each of its fields."""

    def decorate(command: Command) -> Command:
        own = signature(command).parameters
        groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
        flags = {name: [_flag(f) for f in fields(groups[name]) if f.name not in without] for name in groups}

        @wraps(command)
        def call(**values: Any) -> None:
            for name, group in groups.items():
                given = {flag.name: values.pop(flag.name) for flag in flags[name]}
                values[name] = group(**{key: value for key, value in given.items() if value is not None})
            command(**values)

        parameters = [p.replace(kind=p.KEYWORD_ONLY) for name in own for p in flags.get(name, [own[name]])]
        call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call

    return decorate


def _flag(option: Field[Any]) -> Parameter:
    kind, default = (list[str] | None, None) if option.default == () else (option.type, option.default)
    flag = Option(f"--{option.name}".replace("_", "-"), **option.metadata)
    annotation = Annotated[kind, flag]  # type: ignore[valid-type]
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def console(*, stderr: bool = False) -> "Console":
    """Markup is off, so that users' text stays text. Style with `rich.text.Text`."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 160
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_json(document: object) -> None:
    """Plain values and pydantic models, at any depth."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(document, inf_nan_mode="null"), allow_nan=False))


def show(as_json: bool, document: object, *parts: object) -> None:
    """The document as JSON, or else the parts: tables, and sentences that may hold users' text."""
    if as_json:
        print_json(document)
        return
    for part in parts:
        console().print(printable(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str))


def exit_if_failed(failures: Iterable[str | None]) -> None:
    """Each is a reason not to pass the gate, or None."""
    if reasons := "; ".join(filter(None, failures)):
        print(f"failed: {reasons}", file=sys.stderr)
        raise typer.Exit(DRIFT_EXIT_STATUS)
