"""Options and printing that commands share."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from consumer.config.settings import Settings
    from consumer.store.interface import Store

DEFAULT_SETTINGS = Path("driftgauge.yaml")
DRIFT_EXIT_STATUS = 3


class Level(StrEnum):
    yellow = "yellow"
    red = "red"


SettingsFile = Annotated[Path, typer.Option("-c", "--config", metavar="FILE", help="The settings file.")]
ModelOption = Annotated[str | None, typer.Option(help="The model, where the settings have several.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
FailOn = Annotated[Level | None, typer.Option(help="Exit with 3 on drift of this level or worse.")]


def console(*, stderr: bool = False) -> "Console":
    """Markup is off, so that users' text stays text. Style with `rich.text.Text`."""
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 160
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_json(document: object) -> None:
    """Plain values and pydantic models, at any depth."""
    from pydantic_core import to_jsonable_python

    print(json.dumps(to_jsonable_python(document, inf_nan_mode="null"), allow_nan=False))


def exit_on_drift(fail_on: Level | None, levels: Iterable[str]) -> None:
    if fail_on and {fail_on.value, "red"} & set(levels):
        raise typer.Exit(DRIFT_EXIT_STATUS)


@contextmanager
def settings_and_store(path: Path, *, create: bool = False) -> Iterator[tuple["Settings", "Store"]]:
    from consumer.config.settings import load_settings
    from consumer.store.connect import open_store

    settings = load_settings(path)
    password = settings.store_password and settings.store_password.get_secret_value()
    if settings.store_password_file:
        password = settings.store_password_file.read_text().strip()
    with closing(
        open_store(settings.store, settings.kafka.group_id, password=password or None, create=create)
    ) as store:
        yield settings, store
