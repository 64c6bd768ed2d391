"""An incident's headline: the input that explains most, what moved with it, and the effect on the model."""

from collections.abc import Collection, Sequence

from consumer.alerts.closed_bucket import ClosedBucket
from consumer.alerts.effect import describe_effect
from consumer.alerts.explanation import DriftEvidence
from consumer.alerts.relevance import Relevance
from consumer.config.parts import without_reference
from consumer.state.alerts import WHOLE_MODEL, Lead, Subject
from consumer.text import listed
from sketches.derived.joint import DISTANCE
from sketches.versions import busiest_first


def headline(
    relevance: Relevance,
    evidence: DriftEvidence,
    subject: Subject,
    own: Lead,
    named: Sequence[str],
    told: Collection[str],
) -> tuple[Lead, list[str]]:
    """From the words of the alert that fired. Also gives the features that it names.

    `named` have alerts in this incident, and `told` in others.
    """
    spec, shifted = relevance.spec, relevance.extent(subject, evidence)
    moved = relevance.moved_with(shifted, evidence, told)
    rivals = [shifted._replace(feature=name, detector="") for name in moved]
    if relevance.is_plain_defect(subject, evidence):  # It gives way only to a defect that may have caused it.
        rivals = [
            r for r in rivals if subject.feature in spec.outputs and relevance.is_plain_defect(r, evidence)
        ]
    leader = min([shifted, *rivals], key=lambda rival: relevance.precedence(rival, evidence))
    sentence, cause = (own.summary, own.cause) if leader == subject else evidence.shift(leader)
    features = [
        f for f in dict.fromkeys([subject.feature, *moved, *named]) if f not in (WHOLE_MODEL, DISTANCE)
    ]
    others = [name for name in features if name != leader.feature]
    lead = Lead(
        feature=leader.feature,
        segment=leader.segment,
        summary=f"{sentence}; also moved: {listed(others)}." if others else f"{sentence}.",
        cause=cause,
        effect=None if subject.feature == WHOLE_MODEL else describe_effect(spec, evidence.sketch),
    )
    return lead, features


def stranger_note(closed: ClosedBucket, evidence: DriftEvidence, lead: Lead) -> str:
    """For a shift that lies mostly in a version other than the one that served most before it."""
    spec = closed.scan.thresholds.spec
    if spec.version is not None or lead.feature == WHOLE_MODEL or not evidence.versions:
        return ""
    since = {name: int(counts.sum()) for name, counts in evidence.sketch.versions.items()}
    longer = closed.since(evidence.start - max(spec.windows.values()))
    before = {name: int(longer.sketch.versions[name].sum()) - since.get(name, 0) for name in longer.versions}
    usual = busiest_first(before if any(before.values()) else since)[0]
    version = evidence.version_behind(Subject(lead.feature, lead.segment, ""))
    return "" if version is None or version == usual else f" {without_reference([version])}"
