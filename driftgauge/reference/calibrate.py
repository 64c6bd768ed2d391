"""`calibrate`: finds the history, and puts what was learned in force."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from consumer.alerts.learning.past import StoredPast
from consumer.alerts.learning.troubles import Trouble
from consumer.config.columns import input_columns
from consumer.config.model import ModelSettings
from consumer.config.promotions import promoted_since
from consumer.config.spec import ModelSpec
from consumer.errors import InputError, UnavailableError
from consumer.state import in_force
from consumer.state.counters import Counters
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import DAY, written
from driftgauge.files.rows import DatasetRows, open_dataset
from driftgauge.files.time_order import roughly_in_time_order
from driftgauge.monitoring_log.entries import author_or_login, parse_time
from driftgauge.options import FileStyle
from driftgauge.reference.calibration_summary import Calibrated
from driftgauge.reference.learning import HistoryTooShortError, calibrated, calibrated_on, unusual
from driftgauge.reference.lifecycle import put_in_force
from driftgauge.terminal.progress import note
from sketches.calibration.history import HistoryBuilder
from sketches.cusum.indicators import Indicators
from sketches.reference import Reference


def parse_period(text: str, timezone: str = "UTC") -> tuple[int, int]:
    """A day, or two times with `..` between them. A date at the end includes that day."""
    first, dots, last = text.partition("..")
    last = last if dots else first
    start, stop = parse_time(first, timezone), parse_time(last, timezone)
    assert start is not None and stop is not None
    if "T" not in last.upper() and ":" not in last and not last.endswith(tuple("smhd")):
        stop += DAY
    if start >= stop:
        raise InputError(f"{text!r} is not a period: write 2026-03-01, or 2026-03-01T12:00..2026-03-02T06:00")
    return start, stop


def uncalibrated(model: str, settings: ModelSettings, reference: Reference) -> ModelSpec:
    """The old calibration may be damaged, which is one reason to make a new one."""
    return ModelSpec(model, settings, replace(reference, calibration=None))


def from_file(
    spec: ModelSpec,
    data: Path,
    style: FileStyle,
    exclude: Sequence[tuple[int, int]],
    *,
    keep_all: bool = False,
) -> Calibrated:
    wanted = spec.drift_columns if spec.parts else input_columns(spec.watched)  # Their rows are only volume.
    rows = DatasetRows.timed(open_dataset(data, style), spec, wanted)
    return calibrated(spec, roughly_in_time_order(rows.with_times()), exclude, keep_all=keep_all)


def from_counters(
    store: Store,
    model: str,
    settings: ModelSettings,
    exclude: Sequence[tuple[int, int]],
    since: int | None = None,
    *,
    keep_all: bool = False,
) -> Calibrated:
    """By default from the start of a promoted period, lest the accepted shift pass for a normal swing."""
    transaction = Transaction(store, model)
    generation = in_force.require(transaction).generations[-1]
    reference, stored = in_force.read_reference(transaction, generation.reference_id), generation.settings
    spec = replace(uncalibrated(model, settings, reference), generation=generation.prefix)
    running = uncalibrated(model, in_force.parse_settings(stored), reference)
    if spec.counters_id != running.counters_id:
        raise InputError(
            f"the counters of {model} were made with another bucket, other features or other segments than "
            "the settings now name: calibrate on a file, or let `driftgauge run` collect new ones"
        )
    promoted = promoted_since(reference) if since is None else None
    counters, past = Counters(transaction, spec), StoredPast(store, spec)
    whole, asked = counters.head.whole_from, since or promoted or 0
    period = max(asked, whole, counters.oldest * spec.bucket), (counters.head.closed or 0) * spec.bucket
    history = HistoryBuilder(Indicators(spec.watched), spec.history_block, unusual(spec, exclude))
    deque(past.fill(history, *period), maxlen=0)
    troubles = (
        [] if keep_all else _unaccepted(_unexplained(past.troubles(*period), spec), reference, period[0])
    )
    zone = settings.timezone
    if whole > asked:
        begins = (
            f"history begins at {written(whole, zone)}, since earlier counters were made under other settings"
        )
        otherwise = "calibrate on a file"
    elif promoted:
        begins = f"history begins with the promoted period, at {written(promoted, zone)}"
        otherwise = "give --since if traffic was the same before that"
    else:
        return calibrated_on(spec, history, troubles)
    try:
        result = calibrated_on(spec, history, troubles)
    except HistoryTooShortError as error:
        days = math.ceil(error.days_lacking)
        wait = f"{days} more day{'s' * (days > 1)}" if days else "for more events"
        text = f"{error}, as the {begins}: wait {wait}, or {otherwise}"
        raise HistoryTooShortError(text, error.days_lacking) from None
    result.summary.notes.append(f"The {begins}; to learn from more, {otherwise}.")
    return result


def _unexplained(troubles: list[Trouble], spec: ModelSpec) -> list[Trouble]:
    """One that a known event explains goes with that, though windows take a while to forget it."""
    echo = max(spec.settings.windows) + min(spec.settings.windows)
    return [
        t for t in troubles if not any(e.since <= t.start < e.until >= t.stop - echo for e in spec.expected)
    ]


def _unaccepted(troubles: list[Trouble], reference: Reference, since: int) -> list[Trouble]:
    """A shift that a promotion has accepted is the new normal. What is unusual is the time before it."""
    accepted = reference.origin.last_time
    if accepted is None or promoted_since(reference) is None:
        return troubles
    turned = (t._replace(start=since, stop=t.start) if t.start < accepted <= t.stop else t for t in troubles)
    return [trouble for trouble in turned if trouble.start < trouble.stop]


def save(result: Calibrated, on_file: ModelSpec, store: Store | None, author: str | None) -> str:
    """Puts it in force wherever the same baseline is, and says what happened."""
    reference, model, path = result.reference, on_file.model, Path(on_file.settings.reference)
    author = author_or_login(author)
    file = path if on_file.reference.baseline_id == reference.baseline_id else None
    start, end = (written(t, result.summary.timezone) for t in (result.summary.start, result.summary.end))
    text = f"calibrated on {start} to {end}"
    try:
        running = store and in_force.reference_in_force(Transaction(store, model))
        store = store if running and running.baseline_id == reference.baseline_id else None
        change = put_in_force(store, model, file, reference, text, author, "calibration")
    except UnavailableError as error:
        if not file:
            raise
        note(f"the store was not told: {error}")
        store, change = None, put_in_force(None, model, file, reference, text, author)
    done = ["It is in force: the counters are kept, and CUSUM restarts."] if store else []
    if not file:
        return " ".join([*done, f"{path} holds another reference, and was left alone."])
    saved = [f"Saved in {path}."] if change.file else []
    return " ".join([*saved, *(done or ["It comes into force when `driftgauge run` starts."])])
