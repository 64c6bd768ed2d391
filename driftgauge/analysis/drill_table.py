"""A drill's result for a terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from driftgauge.analysis.drill import Drill, FaultResult
from driftgauge.analysis.drill_faults import MEANINGS
from driftgauge.terminal.reports import plain, rough_duration, table


def drill_table(drill: Drill) -> RenderableType:
    tried = [fault for fault in MEANINGS if any(fault in found for found in drill.features.values())]
    result = table("feature", *(f">{fault}" for fault in tried))
    for name, found in drill.features.items():
        result.add_row(plain(name), *(_cell(found.get(fault)) for fault in tried))
    heading = (
        f"Time to a page, or (to a ticket): the median of {len(drill.onsets)} trials, "
        f"each watched for {rough_duration(drill.horizon_seconds)}."
    )
    notes = [f"{fault}: {MEANINGS[fault]}" for fault in tried]
    if not drill.calibrated:
        notes.append(
            "The model is not calibrated, and needs two days before the first fault to calibrate itself."
        )
    return Group(Text(heading, "bold"), result, Text(), Text("\n".join(notes), "dim"))


def _cell(outcome: FaultResult | None) -> Text:
    if outcome is None:
        return Text()
    if outcome.seconds_to_page is not None:
        return Text(rough_duration(outcome.seconds_to_page), "green")
    if outcome.seconds_to_alert is not None:
        return Text(f"({rough_duration(outcome.seconds_to_alert)})", "yellow")
    return Text("missed", "red")
