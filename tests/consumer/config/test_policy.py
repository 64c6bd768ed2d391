"""What the settings say of importance, known events and volume."""

import numpy as np
import pytest

from consumer.config.model import ModelSettings
from consumer.config.settings import load_settings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.outputs.reports.windows import window_report
from consumer.state.in_force import parse_settings, settings_document
from consumer.times import parse_instant
from sketches import build_reference

_INPUTS = dict(zip(("main", "zip", "noise"), np.random.default_rng(0).normal(size=(3, 4000)), strict=True))
REFERENCE = build_reference(_INPUTS | {"score": _INPUTS["main"]}, score="score", joint=True)


def spec_with(**settings):
    return ModelSpec("m", ModelSettings(reference="", joint=True, **settings), REFERENCE)


def test_ignoring_a_feature_that_joint_rests_on_is_refused_with_the_ways_out():
    with pytest.raises(InputError, match=r"'zip' cannot be ignored.*turn joint off, or build .* --ignore"):
        spec_with(ignore=["zip"])


@pytest.mark.parametrize(
    ("settings", "negligible"),
    [
        ({}, {"zip", "noise"}),
        ({"importance": {"zip": "high", "main": "negligible"}}, {"main", "noise"}),
        ({"importance": {"zip": 0.01, "main": 0.001}}, {"main", "noise"}),
        ({"key_features": ["zip"], "importance": {"zip": "negligible"}}, {"noise"}),
    ],
)
def test_settings_overrule_what_was_learned(settings, negligible):
    spec = spec_with(**settings)
    assert set(filter(spec.importance.is_negligible, [*spec.layout.names, "unknown"])) == negligible
    assert spec.reference.id == REFERENCE.id


def test_a_report_gives_the_importance_in_force():
    features = window_report(spec_with(importance={"zip": 0.3}).watched, REFERENCE.baseline).features
    found = [features[name].importance for name in ("main", "zip", "score")]
    assert found == [pytest.approx(0.96, abs=0.01), 0.3, None]


@pytest.mark.parametrize(
    ("importance", "error", "words"),
    [
        ({"zap": "high"}, InputError, "'zap', which is not watched"),
        ({"score": "negligible"}, InputError, "not an input"),
        *(
            ({"zip": value}, ValueError, "write high, negligible")
            for value in ("low", 2, -1, "nan", True, None)
        ),
    ],
)
def test_wrong_importance_is_refused(importance, error, words):
    with pytest.raises(error, match=words):
        spec_with(importance=importance)


@pytest.fixture
def loaded(tmp_path):
    def load(text):
        path = tmp_path / "driftgauge.yaml"
        path.write_text(f"models:\n  m:\n    reference: m.json\n    timezone: Europe/Berlin\n    {text}")
        settings = load_settings(path).models["m"]
        assert parse_settings(settings_document(settings)) == settings.model_copy(update={"reference": ""})
        return settings

    return load


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        *((f"volume: {word}", (None, None, None)) for word in ("off", "false", "'off'", "no")),
        *((f"volume: {word}", (0.39, 0.72, 1.82)) for word in ("on", "{}")),
        ("volume: {red_below: 0.1, yellow_above: off}", (0.1, 0.72, None)),
    ],
)
def test_volume_is_read_as_people_write_it(loaded, text, lines):
    assert loaded(text).volume.lines == lines


def test_known_events_are_in_the_models_time_zone_unless_they_name_another(loaded):
    settings = loaded(
        "expect:\n"
        "    - {since: 2026-11-27, until: 2026-11-28 06:00:00, note: Black Friday}\n"
        "    - {since: 2026-11-11T00:00:00+08:00, until: 2026-11-11T16:00Z, note: 11.11}"
    )
    assert settings.known_events() == [
        (parse_instant("2026-11-10T16:00"), parse_instant("2026-11-11T16:00"), "11.11"),
        (parse_instant("2026-11-26T23:00"), parse_instant("2026-11-28T05:00"), "Black Friday"),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("volume: 0.5", "volume: write off, or any of"),
        ("volume: {red_below: 39}", "red_below: write off, or a share"),
        ("volume: {red_below: 0}", "red_below: write off, or a share"),
        ("volume: {yellow_above: .nan}", "yellow_above: write off, or a share"),
        ("volume: {yellow_below: 0.3}", "is above yellow_below"),
        ("expect: [{since: 2026-02-30, until: 2026-03-02, note: x}]", "expect.0: '2026-02-30' is not a time"),
        ("expect: [{since: now, until: 2026-03-02, note: x}]", "'now' is not a time"),
        ("expect: [{since: 2026-03-03, until: 2026-03-02, note: x}]", "before its beginning"),
        ("expect: [{since: 2026-03-01, until: 2026-03-02}]", "expect.0.note is required"),
    ],
)
def test_wrong_volume_and_known_events_are_refused(loaded, text, words):
    with pytest.raises(InputError, match=words):
        loaded(text)
