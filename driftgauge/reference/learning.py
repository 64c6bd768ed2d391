"""Learns what is normal from a history."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from consumer.alerts.learning.caution import WEEK
from consumer.alerts.learning.goal import goal_of
from consumer.alerts.learning.troubles import Trouble, by_feature
from consumer.alerts.thresholds import Thresholds, week_slots
from consumer.config.spec import ModelSpec
from consumer.counting.buckets import count_runs
from consumer.decode.rows import Rows
from consumer.errors import InputError
from consumer.state.alerts import WHOLE_MODEL
from consumer.text import listed
from consumer.times import HOUR, Duration, iso
from driftgauge.files.rows import without_filtered
from driftgauge.reference.calibration_summary import (
    Calibrated,
    CalibrationSummary,
    LeftOutStretch,
    calibration_warnings,
    left_out_notes,
    sensitivities,
)
from sketches.calibration.document import Calibration
from sketches.calibration.history import History, HistoryBuilder, block_length
from sketches.calibration.learning import LEAST_HISTORY_EVENTS, Calibrator
from sketches.calibration.oddities import oddities
from sketches.calibration.volume import Volume
from sketches.cusum.indicators import Indicators

_LEAST_DAYS = 7
_LEAST_BLOCKS = 28
_LEAST_SPARED = 0.7


class HistoryTooShortError(InputError):
    """There is too little history to calibrate on."""

    def __init__(self, message: str, days_lacking: float = 0) -> None:
        super().__init__(message)
        self.days_lacking = days_lacking


def unusual(spec: ModelSpec, exclude: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The periods not to learn from: those that were asked for, and the known events."""
    return [*exclude, *((event.since, event.until) for event in spec.expected)]


def calibrated(
    spec: ModelSpec,
    chunks: Iterable[Rows],
    exclude: Sequence[tuple[int, int]] = (),
    *,
    keep_all: bool = False,
) -> Calibrated:
    """Learn from rows in any order, but for the `unusual` periods. Raises HistoryTooShortError."""
    indicators = Indicators(spec.watched)
    # Long buckets hide the hours' pattern, and cover other hours once the clocks change.
    bucket = min(spec.settings.bucket, Duration.of(HOUR))
    counted = replace(spec, settings=spec.settings.model_copy(update={"bucket": bucket}))
    builder = HistoryBuilder(indicators, block_length(indicators, bucket), unusual(spec, exclude))
    for rows in map(without_filtered, chunks):
        # Each block is counted as its first bucket.
        rows = replace(rows, times=rows.times // builder.block * builder.block)
        for numbers, series, _ in count_runs(counted, rows, np.zeros(len(rows), np.int64)):
            builder.add((number * bucket // builder.block for number in numbers), series.dense())
    return calibrated_on(spec, builder, [] if keep_all else None)


def calibrated_on(
    spec: ModelSpec, builder: HistoryBuilder, troubles: Sequence[Trouble] | None = None
) -> Calibrated:
    """`troubles` are the incidents to leave out. Where nobody watched the history, plain ones are found."""
    settings, indicators = spec.settings, builder.indicators
    history = builder.build(partial(week_slots, timezone=settings.timezone))
    known = [event for event in spec.expected if builder.span and event.overlaps(*builder.span)]
    _require_enough(history, " outside known events" * bool(known))
    elsewhere = {(event.since, event.until) for event in spec.expected if event not in known}
    if troubles is None:
        troubles = [Trouble("", *odd, False, True) for odd in oddities(indicators, history)]
    periods = by_feature(troubles)
    history = history.without(indicators, periods)
    # A week that has lost a day or two to an incident will still do.
    is_spared = history.days_of(indicators) >= min(WEEK, _LEAST_SPARED * history.days)
    learned = Calibrator(indicators, history, replace(goal_of(spec), cells=is_spared))
    deque(learned.steps(), maxlen=0)
    traffic = replace(history, excluded=history.excluded | history.during(periods.get(WHOLE_MODEL, ())))
    traffic = traffic if traffic.days >= min(WEEK, _LEAST_SPARED * history.days) else history
    volume = Volume.learn(traffic, spec.bucket, learned.margin, settings.volume.lines)
    start, end = int(history.starts[0]), int(history.starts[-1]) + builder.block
    document = {
        "start": iso(start),
        "end": iso(end),
        "excluded": [
            [iso(first), iso(last)] for first, last in builder.exclude if (first, last) not in elsewhere
        ],
        "false_page_every": str(settings.false_page_every),
        **Calibration(learned.normal, volume, settings.timezone).to_document(),
    }
    reference = replace(spec.reference, calibration=document)
    thresholds = Thresholds(ModelSpec(spec.model, settings, reference))
    names = listed(event.described(settings.timezone) for event in known)
    summary = CalibrationSummary(
        reference_id=reference.id,
        start=start,
        end=end,
        days=round(history.days, 1),
        events=int(history.events.sum()),
        timezone=settings.timezone,
        false_page_every=str(settings.false_page_every),
        margin=round(learned.margin, 2),
        features=sensitivities(thresholds),
        left_out=[
            LeftOutStretch(
                feature=t.feature,
                start=max(t.start, start),
                end=min(t.stop, end),
                incident=t.incident or None,
            )
            for t in troubles
        ],
        warnings=calibration_warnings(learned, history, thresholds, is_spared),
        notes=[f"Known events were left out: {names}."] if known else [],
    )
    summary.notes += left_out_notes(summary.left_out, settings.timezone)
    return Calibrated(reference, summary)


def _require_enough(history: History, where: str) -> None:
    filled, events = history.starts[history.events > 0], history.events.sum()
    days = history.days if len(filled) else 0
    lacking = 0.0
    if days < _LEAST_DAYS - 0.5:
        problem, lacking = f"{_LEAST_DAYS} days of history, and has {days:.2g}", _LEAST_DAYS - days
    elif events < LEAST_HISTORY_EVENTS:
        problem = f"{LEAST_HISTORY_EVENTS} events, and has {events}"
    elif len(filled) < _LEAST_BLOCKS:
        problem = f"events in {_LEAST_BLOCKS} buckets, and has them in {len(filled)}"
    else:
        return
    raise HistoryTooShortError(f"calibration needs {problem}{where}", lacking)
