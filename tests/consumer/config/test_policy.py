"""What the settings say of importance, known events and volume."""

import numpy as np
import pytest

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.outputs.reports.windows import window_report
from sketches import build_reference

_INPUTS = dict(zip(("main", "zip", "noise"), np.random.default_rng(0).normal(size=(3, 4000)), strict=True))
REFERENCE = build_reference(_INPUTS | {"score": _INPUTS["main"]}, score="score", joint=True)


def spec_with(**settings):
    return ModelSpec("m", ModelSettings(reference="", joint=True, **settings), REFERENCE)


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
