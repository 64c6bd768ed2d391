from dataclasses import replace

import pytest

from consumer.config.model import ModelSettings
from consumer.config.spec import ModelSpec
from consumer.errors import InputError
from consumer.outputs.reports.reporter import Reporter
from consumer.runtime.replay import Replay
from consumer.state import in_force
from consumer.store.transaction import Transaction
from tests import traffic

SETTINGS = ModelSettings(reference="")


def test_a_calibration_is_checked_again_whenever_a_spec_is_changed():
    broken = replace(traffic.reference(), calibration={"version": 0})
    trusted = ModelSpec("model", SETTINGS, broken, was_checked=True)
    for use in (lambda: trusted.calibration, lambda: replace(trusted, model="other")):
        with pytest.raises(InputError, match="its calibration cannot be used"):
            use()


def test_reports_share_the_spec_that_counting_holds():
    store = Replay(ModelSpec("shared", SETTINGS, traffic.reference())).store
    reporter, running = Reporter(store, "shared"), in_force.require_spec(Transaction(store, "shared"))
    assert reporter.report()
    assert reporter.spec.reference is running.reference
    assert in_force.spec_in_force(Transaction(store, "shared")) is reporter.spec
