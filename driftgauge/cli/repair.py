"""`driftgauge repair`."""

from typing import Annotated

from typer import Argument, Option

from driftgauge.cli.common import AsJson, Author, SettingsFile, show
from driftgauge.options import DEFAULT_SETTINGS


def repair(
    record: Annotated[str, Argument(help="The damaged record, as the error names it.")],
    recount: Annotated[
        bool, Option("--recount", help="Count again from Kafka, even where the record could be dropped.")
    ] = False,
    author: Author = None,
    model: Annotated[
        str | None, Option(help="The model, as the error names it: NAME, or NAME@VERSION.")
    ] = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Go on from a damaged record in the store. The monitoring log is kept."""
    from functools import partial

    from consumer.changes.damage import mend_record
    from consumer.changes.parts import running_parts
    from consumer.config.parts import part_name, split_name
    from consumer.config.spec import ModelSpec
    from consumer.errors import InputError
    from consumer.state.in_force import require_spec
    from consumer.store.transaction import Transaction, transact
    from consumer.times import wall_clock
    from driftgauge.monitoring_log.entries import author_or_login
    from driftgauge.project import open_project

    with open_project(config) as (settings, store):
        whole, version = split_name(model) if model else (None, None)
        whole = settings.model_name(whole)
        name = part_name(whole, version)

        def from_files() -> ModelSpec:
            if version is None:
                return ModelSpec.from_file(name, settings.models[name])
            transaction = Transaction(store, whole)
            parts = running_parts(transaction, require_spec(transaction), wall_clock())
            if version not in parts:
                raise InputError(f"version {version} has no reference of its own")
            return parts[version]

        work = partial(
            mend_record, key=record, from_files=from_files, recount=recount, author=author_or_login(author)
        )
        text = transact(store, name, work)
    show(as_json, {"model": name, "text": text}, f"{name}: {text}.")
