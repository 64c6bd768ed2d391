"""`calibrate`: finds the history, and puts what was learned in force."""

from collections.abc import Sequence
from pathlib import Path

from consumer.config.model import ModelSettings
from consumer.config.reference_file import save_reference
from consumer.config.spec import ModelSpec
from consumer.decode.timestamps import UNREADABLE
from consumer.errors import InputError, UnavailableError
from consumer.state import in_force
from consumer.state.counters import Counters
from consumer.state.evaluation import read_evaluation
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.times import DAY, iso
from driftgauge.files.rows import FileRows, open_file
from driftgauge.files.source import FileStyle
from driftgauge.monitoring_log.entries import parse_time
from driftgauge.reference.calibration import Calibrated, calibrated, calibrated_on
from driftgauge.terminal.progress import note
from sketches.calibration.history import HistoryBuilder
from sketches.cusum.indicators import Indicators


def parse_period(text: str) -> tuple[int, int]:
    """A day, or two times with `..` between them. A date at the end includes that day."""
    first, dots, last = text.partition("..")
    last = last if dots else first
    start, stop = parse_time(first), parse_time(last)
    assert start is not None and stop is not None
    if "T" not in last.upper() and ":" not in last and not last.endswith(tuple("smhd")):
        stop += DAY
    if start >= stop:
        raise InputError(f"{text!r} is not a period: write 2026-03-01, or 2026-03-01T12:00..2026-03-02T06:00")
    return start, stop


def from_file(
    spec: ModelSpec, data: Path, style: FileStyle, exclude: Sequence[tuple[int, int]]
) -> Calibrated:
    if not spec.settings.fields.timestamp:
        raise InputError("calibration from a file needs the events' times: set fields.timestamp")
    chunks = FileRows(open_file(data, style), spec.settings, spec.drift_columns).in_file_order()
    return calibrated(spec, (rows.take(rows.times != UNREADABLE) for rows in chunks), exclude)


def from_counters(
    store: Store, model: str, settings: ModelSettings, exclude: Sequence[tuple[int, int]]
) -> Calibrated:
    running = in_force.require_spec(Transaction(store, model))
    spec = ModelSpec(model, settings, running.reference)
    if spec.counters_id != running.counters_id:
        raise InputError(
            f"the counters of {model} were made with another bucket, other features or other segments than "
            "the settings now name: calibrate on a file, or let `driftgauge run` collect new ones"
        )
    head = read_evaluation(Transaction(store, model))
    span = Counters(Transaction(store, model), spec).coarse_span
    history = HistoryBuilder(Indicators(spec.watched), span * spec.bucket, exclude)
    step, closed = span * spec.buckets_at_once, head.closed or 0
    oldest = max(head.kept_from.get(span, 0), (head.first or 0) // span) * span
    for start in range(oldest, closed, step):
        # A transaction keeps all that it has read, so each part has its own.
        first, series = Counters(Transaction(store, model), spec).history(start, start + step)
        history.add(range(first // span, first // span + len(series)), series)
    return calibrated_on(spec, history)


def put_in_force(result: Calibrated, on_file: ModelSpec, store: Store | None, author: str) -> str:
    """Saves it wherever the same baseline is, and says what happened."""
    reference, path = result.reference, Path(on_file.settings.reference)
    done = []
    try:
        running = store and in_force.spec_in_force(Transaction(store, on_file.model))
        if store and running and running.reference.baseline_id == reference.baseline_id:
            text = f"calibrated on {iso(result.summary.start)} to {iso(result.summary.end)}"
            in_force.switch_reference(
                store, on_file.model, reference, kind="calibration", text=text, author=author
            )
            done.append("It is in force: the counters are kept, and CUSUM restarts.")
    except UnavailableError as error:
        if on_file.reference.baseline_id != reference.baseline_id:
            raise
        note(f"the store was not told: {error}")
    if on_file.reference.baseline_id != reference.baseline_id:
        return " ".join([*done, f"{path} holds another reference, and was left alone."])
    save_reference(reference, path)
    return " ".join([f"Saved in {path}.", *(done or ["It comes into force when `driftgauge run` starts."])])
