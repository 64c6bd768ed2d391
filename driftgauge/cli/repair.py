"""`driftgauge repair`."""

from typing import Annotated

from typer import Argument, Option

from driftgauge.cli.common import AsJson, Author, Model, SettingsFile, show
from driftgauge.options import DEFAULT_SETTINGS


def repair(
    record: Annotated[str, Argument(help="The damaged record, as the error names it.")],
    recount: Annotated[
        bool, Option("--recount", help="Count again from Kafka, even where the record could be dropped.")
    ] = False,
    author: Author = None,
    model: Model = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Go on from a damaged record in the store. The monitoring log is kept."""
    from functools import partial

    from consumer.changes.damage import mend_record
    from consumer.config.spec import ModelSpec
    from consumer.store.transaction import transact
    from driftgauge.monitoring_log.entries import author_or_login
    from driftgauge.project import open_project

    with open_project(config) as (settings, store):
        name = settings.model_name(model)
        from_files = partial(ModelSpec.from_file, name, settings.models[name])
        work = partial(
            mend_record, key=record, from_files=from_files, recount=recount, author=author_or_login(author)
        )
        text = transact(store, name, work)
    show(as_json, {"model": name, "text": text}, f"{name}: {text}.")
