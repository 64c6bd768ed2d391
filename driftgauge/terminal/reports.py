"""Reports as tables for a terminal."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from io import StringIO

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from consumer.config.parts import without_reference
from consumer.outputs.reports.model import ModelReport, WindowReport
from consumer.outputs.view import LEVELS, moved_most
from consumer.text import printable
from consumer.times import MINUTE, SECOND, Duration, wall_clock, written

STYLES = {"ok": "green", "yellow": "bold yellow", "red": "bold red", "insufficient": "dim"}
STYLES |= {"no harm": STYLES["ok"], "harm": STYLES["red"]}
_MOST_SEGMENT_ROWS = 15
_MOST_CLASS_ROWS = 5


def plain(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def table(*columns: str, title: str | None = None) -> Table:
    """A column whose heading starts with `>` is aligned right."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, title=title and plain(title, "bold"))
    result.title_justify = "left"
    for column in columns:
        is_right = column.startswith(">")
        result.add_column(column.lstrip(">"), justify="right" if is_right else "left", overflow="fold")
    return result


def as_text(*parts: RenderableType) -> str:
    text = StringIO()
    Console(file=text, width=120, markup=False, color_system=None, force_jupyter=False).print(Group(*parts))
    return text.getvalue().rstrip()


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def rough_duration(seconds: float | None) -> str:
    return "" if seconds is None else str(Duration.about(round(seconds * SECOND)))


def window_table(window: WindowReport, title: str = "") -> RenderableType:
    """The features, worst first, then any segment that has drifted."""
    heading = f"{title}{': ' if title else ''}{window.events:,} events"
    if window.flag_rate is not None and window.reference_flag_rate is not None:
        heading += f", {window.flag_rate:.1%} flagged (reference {window.reference_flag_rate:.1%})"
    faults = ">missing", ">invalid", ">unseen", ">out of range"
    features = table("feature", "status", ">PSI", ">KS", *faults, "moved most")
    gravity = {name: (LEVELS.index(found.status), found.psi or 0) for name, found in window.features.items()}
    ranked = dict(sorted(window.features.items(), key=lambda item: gravity[item[0]], reverse=True))
    # Probabilities all move with the inputs, and would bury them.
    folded = [name for name, feature in ranked.items() if feature.of_class is not None][_MOST_CLASS_ROWS:]
    others = Counter[str](ranked.pop(name).status for name in folded)
    for name, feature in ranked.items():
        figures = _figure(feature.psi, ".4f"), _figure(feature.ks, ".3f")
        shares = feature.missing_rate, feature.invalid_rate, feature.unseen_rate, feature.out_of_range_rate
        rates = (share_figure(share) if share else "" for share in shares)
        moved = plain(moved_most(feature))
        features.add_row(plain(name), status_text(feature.status), *figures, *rates, moved)
    notes = [plain(f"left out: {name} ({reason})", "dim") for name, reason in window.left_out.items()]
    more = (
        [Text(f"and the probabilities of more classes ({counted(others)}): see --json", "dim")]
        if others
        else []
    )
    tables = *_segment_table(window, folded), *_contract_table(window)
    return Group(plain(heading, "bold"), features, *more, *tables, *notes)


def spaced(parts: Iterable[RenderableType]) -> RenderableType:
    return Group(*(line for part in parts for line in (part, Text())))


def model_summary(name: str, report: ModelReport) -> RenderableType:
    counts = {"events": report.events, "rejected": report.rejected, "late": report.late}
    unusual = {"filtered out": report.filtered, "offsets lost": report.lost_offsets}
    counts |= {key: n for key, n in unusual.items() if n}
    state = f"reference {report.reference_id}, {report.describe_calibration()}; "
    until = report.evaluated_until
    state += (
        "no bucket has closed yet" if until is None else f"evaluated up to {written(until, report.timezone)}"
    )
    state += f"; {report.lag:,} messages behind" if report.lag else ""
    lines = [Text.assemble(plain(name, "bold underline"), "  ", counted(counts)), Text(state, "dim")]
    for version, own in report.by_version.items():
        standing = "calibrated" if own.calibrated else "not calibrated"
        standing = "no longer in force: it waits for its last labels" if own.retired else standing
        text = f"version {version}: {own.events:,} of the events; its own reference {own.reference_id}"
        lines.append(plain(f"{text}, {standing}", "dim"))
    if report.without_reference:
        lines.append(plain(without_reference(report.without_reference), "yellow"))
    if report.heartbeat and (age := wall_clock() - report.heartbeat) > MINUTE:
        lines.append(Text(f"The service last evaluated this model {Duration.about(age)} ago.", "yellow"))
    if report.stalled:
        stalled = "Events arrive, but their timestamps close no bucket: try `driftgauge peek`."
        lines.append(Text(stalled, "red"))
    if report.clock_skew_seconds:
        lines.append(Text(f"{report.describe_skew()}: check the producers' clocks.", "yellow"))
    if report.rejected:
        lines.append(Text(f"rejected: {counted(report.rejected_by_reason)}"))
    return Group(*lines)


def _segment_table(window: WindowReport, folded: Container[str]) -> list[RenderableType]:
    drifted = [
        (report.psi or 0, segment, name, report.status)
        for segment, features in window.segments.items()
        for name, report in features.items()
        if report.status in ("yellow", "red")
        and not (name in folded and window.features[name].status == report.status)
    ]
    result = table("segment", "feature", "status", ">PSI")
    for psi, segment, name, status in sorted(drifted, reverse=True)[:_MOST_SEGMENT_ROWS]:
        result.add_row(plain(segment), plain(name), status_text(status), f"{psi:.4f}")
    return [Text(), result, *rows_left_out(len(drifted) - _MOST_SEGMENT_ROWS)] if drifted else []


def _contract_table(window: WindowReport) -> list[RenderableType]:
    result = table("contract", "status", "violations")
    for column, found in window.contracts.items():
        result.add_row(plain(column), status_text(found.status), plain(found.summary))
    return [Text(), result] if window.contracts else []


def rows_left_out(count: int) -> list[Text]:
    return [Text(f"and {count} more: see --json", "dim")] if count > 0 else []


def status_text(status: str) -> Text:
    return Text(status, STYLES.get(status, "dim"))


def share_figure(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "<0.1%"


def _figure(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
