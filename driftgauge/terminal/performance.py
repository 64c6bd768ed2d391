"""Performance as tables for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from consumer.outputs.page.selection import performance_rows
from consumer.outputs.reports.confusion import commonest_mistakes, matrix_classes
from consumer.outputs.reports.labels import LabelsReport, Performance, PerformanceWindow
from consumer.outputs.reports.loss import cost_rows
from consumer.text import measure_figure, measure_name, printable
from consumer.times import written
from driftgauge.terminal.reports import plain, rough_duration, rows_left_out, status_text, table

_MOST_ROWS = 20
_TITLE = "Performance, by the time of the prediction"


def performance_table(report: LabelsReport, timezone: str) -> RenderableType:
    """Every measure by window, then the parts of the shortest window that has labels."""
    columns = {"reference": report.reference} if report.reference else {}
    columns |= {name: window.overall for name, window in report.windows.items()}
    parts = [measures_table(columns, report.headline)]
    labelled = [item for item in report.windows.items() if item[1].overall.labelled]
    for name, window in labelled[:1]:
        parts += [*_parts_table(name, window, window.shared_measure(report.headline))]
        parts += [plain(finding, "yellow") for finding in window.findings]
    for model in report.earlier:
        columns = {"reference": model.reference} if model.reference else {}
        heading = f"The model with reference {model.reference_id}, up to {written(model.until, timezone)}:"
        parts += [Text(heading, "bold"), measures_table(columns | {"all": model.overall}, model.headline)]
    totals = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in report.totals.items())
    parts.append(Text(f"Labels: {totals}."))
    if report.sampling_rate < 1:
        parts.append(Text(f"Past labels.cap: {report.sampling_rate:.1%} of the ids are sampled.", "yellow"))
    return Group(*parts)


def measures_table(
    columns: dict[str, Performance], headline: str | None = None, title: str = _TITLE
) -> RenderableType:
    """Side by side, under these headings. The headline measure comes with its 95% interval."""
    shown = list(columns.values())
    result = table("", *(f">{printable(name)}" for name in columns), title=title)
    result.add_row("labels", *(f"{part.labelled:,}" for part in shown))
    for title, name in (("effective labels", "effective_labels"), ("without a weight", "unweighted")):
        if any(counts := [getattr(part, name) or 0 for part in shown]):
            result.add_row(title, *(f"{count:,}" for count in counts))
    result.add_row("coverage", *("" if part.coverage is None else f"{part.coverage:.1%}" for part in shown))
    if any(part.mean_delay_seconds is not None for part in shown):
        result.add_row("mean delay", *(rough_duration(part.mean_delay_seconds) for part in shown))
    measures = performance_rows(columns)
    for name in measures:
        row = measure_name(name.removeprefix("estimated_"))
        figures = (optional_figure(getattr(part, name)) for part in shown)
        result.add_row(f"estimated {row}*" if name.startswith("estimated_") else row, *figures)
        if name == (headline or measures[0]):
            result.add_row("  95% interval", *(_interval(part, name) for part in shown), style="dim")
    classes = _classes_to_show(shown)
    for name in classes[:_MOST_ROWS]:
        figures = (optional_figure(part.class_recall.get(name)) for part in shown)
        result.add_row(plain(f"recall of {name}"), *figures)
    for title, cells in cost_rows([part.cost for part in shown]).items():
        result.add_row(title, *map(plain, cells), style="dim" if title.endswith("%") else "")
    verdicts = (
        "" if name.endswith("reference") else status_text(part.verdict) for name, part in columns.items()
    )
    result.add_row("verdict", *verdicts)
    parts: list[RenderableType] = [result]
    if len(classes) > _MOST_ROWS:
        parts.append(
            Text(f"Recall of the {_MOST_ROWS} classes that look worst, of {len(classes)}: see --json", "dim")
        )
    if any(name.startswith("estimated_") for name in measures):
        note = "* From scores alone: blind to a change in the relation between inputs and outcome."
        parts.append(Text(note, "dim"))
    confused = [(name, part) for name, part in columns.items() if part.confusion]
    for name, part in [own for own in confused if not own[0].endswith("reference")][:1]:
        parts += [Text(), _confusion_table(printable(name), part)]
    return Group(*parts)


def _classes_to_show(parts: list[Performance]) -> list[str]:
    """Where not all fit, those lead whose recall is surest to be under the first column's, or else low."""
    classes = list(dict.fromkeys(name for part in parts for name in part.class_recall))
    usual = parts[0].class_recall if len(parts) > 1 else {}

    def room(name: str) -> float:
        return parts[-1].class_recall_intervals.get(name, (1, 1))[1] - usual.get(name, 0)

    return classes if len(classes) <= _MOST_ROWS else sorted(classes, key=room)


def _confusion_table(heading: str, part: Performance) -> RenderableType:
    """The whole matrix while it fits, and else the commonest mistakes."""
    if classes := matrix_classes(part):
        names = (f">{printable(name)}" for name in classes)
        result = table("label \\ predicted", *names, title=f"Confusion matrix: {heading}")
        for label in classes:
            result.add_row(plain(label), *(_labels(part.confusion.get(label, {}).get(c, 0)) for c in classes))
        return result
    result = table("label", "predicted", ">labels", title=f"Commonest mistakes: {heading}")
    for label, predicted, count in commonest_mistakes(part):
        result.add_row(plain(label), plain(predicted), _labels(count))
    return result


def _labels(count: float) -> str:
    """Weights make fractions of them."""
    return f"{count:,}" if isinstance(count, int) else measure_figure(count)


def _parts_table(length: str, window: PerformanceWindow, measure: str) -> Iterator[RenderableType]:
    named = {
        "challenger": window.challenger,
        "live, same rows": window.champion,
        "holdout": window.holdout,
        "outside holdout": window.treated,
    }
    gravest = sorted(window.segments.items(), key=lambda item: item[1].verdict not in ("red", "yellow"))
    rows = [(name, part) for name, part in (*named.items(), *gravest) if part]
    heading = measure_name(measure)
    result = table(f"last {length}", ">labels", ">coverage", f">{heading}", ">95% interval", "verdict")
    for name, part in rows[:_MOST_ROWS]:
        figures = f"{part.labelled:,}", f"{part.coverage or 0:.1%}", optional_figure(getattr(part, measure))
        result.add_row(plain(name), *figures, _interval(part, measure), status_text(part.verdict))
    if rows:
        yield from (Text(), result)
        yield from costs_table(f"last {length}", dict(rows[:_MOST_ROWS]))
    yield from rows_left_out(len(rows) - _MOST_ROWS)


def costs_table(heading: str, parts: dict[str, Performance]) -> Iterator[RenderableType]:
    """A row for each part that has a loss."""
    result = table(heading, ">loss", ">reference loss", ">excess", ">95% interval")
    for name, rows in ((name, part.cost.rows()) for name, part in parts.items() if part.cost):
        if "loss" in rows:
            titles = "loss", "reference loss", "excess", "excess, 95%"
            result.add_row(plain(name), *(plain(rows.get(title, "")) for title in titles))
    if result.rows:
        yield from (Text(), result)


def optional_figure(value: float | None) -> str:
    return "" if value is None else measure_figure(value)


def _interval(part: Performance, measure: str) -> str:
    return "–".join(map(measure_figure, part.intervals.get(measure, ())))
