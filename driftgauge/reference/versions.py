"""A model version's own reference. It lies inside the model's, so one file says what is in force."""

from dataclasses import replace

from consumer.config.parts import MOST_PARTS
from consumer.errors import InputError
from consumer.text import listed
from sketches.columns import INVALID, MISSING, category
from sketches.reference import Reference

_LONGEST_NAME = 100


def version_named(text: str) -> str:
    """As events' versions are read, so that 2 and 2.0 are one."""
    if (
        (version := category(text)) in (MISSING, INVALID)
        or len(version) > _LONGEST_NAME
        or not text.isprintable()
    ):
        raise InputError(f"{text[:_LONGEST_NAME]!r} cannot name a version: give it as the events do")
    return version


def with_version(whole: Reference, version: str, own: Reference) -> Reference:
    if len(versions := {**whole.versions, version: own}) > MOST_PARTS:
        raise InputError(
            f"{MOST_PARTS} versions have a reference of their own, which is the limit: "
            "take one away with `driftgauge reference remove VERSION`"
        )
    return replace(whole, versions=versions)


def without_version(whole: Reference, version: str) -> Reference:
    own_reference(whole, version)
    return replace(whole, versions={name: own for name, own in whole.versions.items() if name != version})


def own_reference(whole: Reference, version: str) -> Reference:
    if version not in whole.versions:
        others = f"; these have: {listed(whole.versions, MOST_PARTS)}" if whole.versions else ""
        raise InputError(f"version {version} has no reference of its own{others}")
    return whole.versions[version]


def adopted(whole: Reference, version: str) -> Reference:
    """The version's reference as the model's."""
    own = own_reference(whole, version)
    # Volume belongs to the model as a whole, and the version may have learned only its share.
    # A calibration needs one, so where the model's file has none, the model goes on calibrating itself.
    volume = whole.calibration and whole.calibration["volume"]
    return replace(
        own,
        origin=replace(own.origin, longest_gap=whole.origin.longest_gap),
        calibration=volume and own.calibration and {**own.calibration, "volume": volume},
        versions=without_version(whole, version).versions,
    )
