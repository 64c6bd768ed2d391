"""`expect`."""

from typing import Annotated

from typer import Option

from consumer.errors import InputError
from driftgauge.cli.common import AsJson, Author, Model, SettingsFile, show
from driftgauge.options import DEFAULT_SETTINGS


def expect(
    since: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="When it begins, in the model's time zone: 2026-11-27, '27 Nov 2026 09:00', "
            "'tomorrow 22:00' or +2h. Default: now.",
        ),
    ] = None,
    until: Annotated[
        str | None,
        Option(metavar="TIME", help="The first moment after it. A date alone is that day's 00:00."),
    ] = None,
    note: Annotated[str | None, Option(help="What it is, such as a sale or maintenance.")] = None,
    as_list: Annotated[bool, Option("--list", help="List the known events, with their ids.")] = False,
    withdraw: Annotated[str | None, Option(metavar="ID", help="Take this one back.")] = None,
    author: Author = None,
    model: Model = None,
    config: SettingsFile = DEFAULT_SETTINGS,
    as_json: AsJson = False,
) -> None:
    """Declare a known event. Shifts of population and volume in it wake nobody; a data defect still pages."""
    from consumer.config.expected import KnownEvent
    from consumer.times import wall_clock
    from driftgauge.monitoring_log import known_events
    from driftgauge.monitoring_log.tables import known_events_table
    from driftgauge.project import connect, connect_if_any, load_model, refusing

    is_declaring = (since, until, note) != (None, None, None)
    if is_declaring + as_list + (withdraw is not None) != 1 or (is_declaring and None in (until, note)):
        raise InputError("give either --since, --until and --note, or --list, or --withdraw ID")
    settings, name = load_model(config, model)
    own = settings.models[name]
    if until is not None and note is not None:
        with refusing("the known event is refused: "):
            event = KnownEvent.typed(
                "now" if since is None else since, until, note, own.timezone, wall_clock()
            )
        with connect(settings, create=True) as created:
            line = known_events.declare(created, name, event, own.timezone, author)
        said = f"{name} expects {event.described(own.timezone)}."
        show(as_json, line, said, f"`driftgauge expect --withdraw {event.id}` takes it back.")
        return
    with connect_if_any(settings) as store:
        if withdraw is not None:
            line = known_events.withdraw(store, name, own, withdraw, author)
            show(as_json, line, f'{name} no longer expects "{line.note}".')
        else:
            lines = known_events.listing(store, name, own)
            table = known_events_table(lines, own.timezone) if lines else f"{name} has no known events."
            show(as_json, {"known_events": lines}, table)
