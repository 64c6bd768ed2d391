"""A reference, and what `init` chose, for a terminal."""

from rich.console import Group, RenderableType

from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.times import written
from driftgauge.reference.init import Initialised
from driftgauge.reference.lifecycle import ReferenceSummary
from driftgauge.reference.performance import reading_of_outputs
from driftgauge.terminal.reports import plain, share_figure, spaced, table
from sketches.bins import CategoricalBins
from sketches.importance import Importance
from sketches.reference import Reference
from sketches.regions import RegionBins

_LEVELS_SHOWN = 4


def init_tables(spec: ModelSpec, result: Initialised) -> RenderableType:
    rate = f"{result.events_a_day:,.0f} events a day" if result.events_a_day else "an unknown rate"
    windows = " and ".join(map(str, result.windows))
    lines = [f"Buckets of {result.bucket} and windows of {windows}, for {rate}.", *result.notes]
    peek = "driftgauge peek" + f" --model {result.model}" * bool(result.other_models)
    ending = [
        plain(f"Wrote {result.settings_file} and {result.reference_file}.", "bold"),
        plain(f"Next: `{peek}` checks the settings against the topic, and `driftgauge run` starts."),
    ]
    return Group(
        spaced([reference_tables(spec.watched, spec.settings.timezone), Group(*map(plain, lines))]), *ending
    )


def stored_reference_tables(reference: Reference, timezone: str = "UTC") -> RenderableType:
    facts = [f"reference {reference.id}", "calibrated" if reference.calibration else "not calibrated"]
    facts += ["with labels"] if reference.performance else []
    facts += [f"the data's SHA-256 is {reference.origin.sha256}"] if reference.origin.sha256 else []
    reading = map(plain, filter(None, [reading_of_outputs(reference)]))
    return Group(plain(", ".join(facts)), reference_tables(reference, timezone), *reading)


def bins_table(reference: ReferenceSummary, feature: str) -> RenderableType:
    if feature not in reference.features:
        raise InputError(f"the reference has no feature {feature!r}")
    bins = reference.features[feature]["bins"]
    total = max(sum(part["rows"] for part in bins), 1)
    result = table("bin", ">rows", ">share", title=feature)
    for part in bins:
        result.add_row(plain(part["name"]), f"{part['rows']:,}", f"{part['rows'] / total:.1%}")
    return result


def reference_tables(reference: Reference, timezone: str) -> RenderableType:
    origin, layout = reference.origin, reference.layout
    heading = f"{origin.source}: {origin.rows:,} rows"
    if origin.first_time is not None and origin.last_time is not None:
        heading += f", {written(origin.first_time, timezone)} to {written(origin.last_time, timezone)}"
    statistics = reference.measure(reference.baseline)
    importance = reference.importance
    known = [">importance"] * bool(importance.shares)
    features = table("feature", "kind", *known, ">missing", ">invalid", "values")
    roles = {reference.score: ", the score", reference.prediction: ", the prediction"}
    roles |= {name: f", the probability of {own}" for name, own in reference.probabilities.items()}
    for i, feature in enumerate(layout.inputs):
        rates = statistics.missing_rate[i], statistics.invalid_rate[i]
        shares = (share_figure(rate) if rate else "" for rate in rates)
        kind = feature.bins.kind + roles.get(feature.name, "")
        features.add_row(
            plain(feature.name),
            plain(kind),
            *(_importance(importance, feature.name) for _ in known),
            *shares,
            plain(_values(reference, i)),
        )
    lines = [plain(f"segment {segment.column}: {', '.join(segment.values)}") for segment in layout.segments]
    if importance.output:
        explained = f"the inputs explain {importance.explained:.0%} of it"
        lines.append(
            plain(f"importance: each input's share of the variance of {importance.output}; {explained}")
        )
    if layout.joint:
        lines.append(plain(f"drift between {len(layout.joint.columns)} numeric features"))
    lines += [plain(f"left out: {name} ({reason})", "dim") for name, reason in reference.left_out.items()]
    return Group(plain(heading, "bold"), features, *lines)


def _importance(importance: Importance, feature: str) -> str:
    if importance.is_negligible(feature):
        return "negligible"
    share = importance.share(feature)
    return "" if share is None else share_figure(share)


def _values(reference: Reference, position: int) -> str:
    bins = reference.layout.features[position].bins
    if isinstance(bins, CategoricalBins):
        shown = [level[:30] for level in bins.levels[:_LEVELS_SHOWN]]
        more = len(bins.levels) + len(bins.rare) - len(shown)
        listed = ", ".join([*shown, f"{more:,} {'more' if shown else 'rare ones'}"] if more else shown)
        return listed + ("; new ones are normal" if bins.open_ended else "")
    if isinstance(bins, RegionBins):
        return bins.summary
    low, high = (round(edge, 9) + 0.0 for edge in (bins.edges[0], bins.edges[-1]))
    return f"{low:.5g} to {high:.5g}, mean {reference.baseline.moments[1, position]:.4g}"
