from consumer.outputs.page.site import Site
from consumer.outputs.snapshot import ModelViews
from consumer.runtime.replay import replay
from sketches.columns import categories
from sketches.performance.baseline import CHALLENGER
from tests.classes import CLASSES, tickets
from tests.consumer.labels.world import rows_of, spec_for


def test_a_challenger_that_names_a_class_is_charted_by_accuracy():
    probabilities = {f"p_{name}": name for name in CLASSES}
    training, live = tickets(2000, 1), tickets(2000, 2)
    spec = spec_for(
        {name: training[name] for name in ("amount", *probabilities)},
        categories(training["queue"]),
        {"probabilities": probabilities},
        fields={"challenger": "rival"},
    )
    told = {key: list(live["queue"]) for key in ("@label", CHALLENGER)}
    store = replay(spec, [rows_of(live["ts"], {name: live[name] for name in spec.layout.names} | told)])
    _, page = Site(ModelViews(store, ["model"], dict)).answer("view=performance")
    assert "Accuracy beside the challenger" in page
