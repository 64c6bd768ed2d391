"""Links and variables, by Grafana's own rules, on three models whose names and troubles differ."""

from dataclasses import replace
from urllib.parse import parse_qs, quote, urlsplit

import numpy as np
import pytest

from consumer.config.columns import VERSION
from consumer.config.settings import Settings
from consumer.runtime.replay import replay
from driftgauge.provision.links import DIAGNOSIS, FORENSICS, HEALTH, Links, PanelId
from sketches.columns import Categories, numbers
from tests.consumer.labels.world import Traffic, in_chunks, rows_of, spec_for, streams, usual_spec
from tests.consumer.outputs.scenario import replayed, served
from tests.grafana.viewer import viewer
from tests.monitoring import monitoring
from tests.stack import wait_until

ODD = 'it\'s "a" (b+c) \\d & é=1,%41'
MODELS = ("churn", "fraud", "price")


def three_models():
    """A feature of fraud breaks its contract, a version of churn goes wrong, and so does all of price."""
    store = replayed(2, first=ODD, segments=(ODD, "FR"), incident=False, contracts={ODD: {"max": 200}})
    traffic = Traffic.of(1, 3, 3000)
    is_second = np.arange(9000) % 2
    traffic.logit[traffic.after(1) & (is_second == 1)] *= -1
    usual = usual_spec(4000, fields={"version": "version"})
    churn = replace(
        usual, model="churn", reference=replace(usual.reference, versions={"v2": usual.reference})
    )
    chunks, _ = streams(churn, traffic, traffic.outcomes(), {VERSION: Categories(is_second, ["v1", "v2"])})
    for spec in (churn, churn.parts["v2"]):
        replay(spec, chunks, beside=store)
    columns, noise = {"other": traffic.other, "guess": 10 * traffic.x}, traffic.random.normal(size=9000)
    price = spec_for(
        columns, numbers(columns["guess"] + noise), {"prediction": "guess"}, cost={"over": 2, "under": 1}
    )
    truth = numbers(columns["guess"] + noise * np.where(traffic.after(1), 4, 1))
    replay(
        replace(price, model="price"),
        in_chunks(rows_of(traffic.times, columns | {"@label": truth})),
        beside=store,
    )
    return store


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with (
        served(three_models(), models=MODELS) as address,
        monitoring(tmp_path_factory.mktemp("links"), address) as stack,
    ):
        wait_until(lambda: set(pages(stack)) == set(MODELS), 60, "a page for each model")
        yield stack


@pytest.fixture(scope="module")
def visit(stack):
    with viewer(stack.prometheus) as visit:
        yield visit


def pages(stack):
    found = (own for own in stack.prometheus.alerts() if own["labels"]["alertname"] == "DriftgaugeDriftRed")
    return {own["labels"]["model"]: own["annotations"]["dashboard_url"] for own in found}


def series(shown, panel_id):
    return next(own for own in shown["panels"].values() if own.get("id") == panel_id)["series"]["A"]


def is_whole(shown):
    """Of one model, whose figures it shows."""
    (model,) = shown["variables"]["model"]
    return model in MODELS and bool(
        series(shown, PanelId.TRAFFIC if shown["uid"] == DIAGNOSIS else PanelId.LAG)
    )


def test_a_page_leads_to_the_panel_and_the_measure_that_it_is_about(stack, visit):
    found = {}
    for model, address in pages(stack).items():
        shown, (panel,) = visit(address), map(int, parse_qs(urlsplit(address).query)["viewPanel"])
        assert shown["variables"]["model"] == [model]
        found[model] = panel, series(shown, panel), shown["variables"]
    panel, lines, chosen = found["fraud"]
    assert (panel, lines, chosen["window"]) == (
        PanelId.CONTRACTS,
        [{"feature": ODD, "segment": "all"}],
        ["1h"],
    )
    panel, lines, chosen = found["churn"]
    assert (panel, lines, chosen["measure"]) == (PanelId.VERSIONS, [{"version": "v2"}], ["auc"])
    assert visit(pages(stack)["churn"])["panels"]["$measure by version"]["series"]["B"] == lines
    panel, lines, chosen = found["price"]
    assert (panel, lines, chosen["measure"]) == (PanelId.PERFORMANCE, [{}], ["mae"])


def test_each_row_and_light_of_health_leads_to_what_it_names(visit):
    health = visit(f"/d/{HEALTH}")["panels"]
    for title in ("Open incidents", "Their alerts"):
        rows = health[title]["series"]["A"]
        assert {row["model"] for row in rows} == set(MODELS)
        for row, address in zip(rows, health[title]["links"], strict=True):
            shown = visit(address)
            chosen = shown["variables"]
            assert (chosen["model"], chosen["segment"]) == ([row["model"]], [row["segment"]])
            assert chosen["feature"] == [
                row["feature"].replace("(model)", "$__all").removesuffix(" (contract)")
            ]
            assert is_whole(shown) and series(shown, PanelId.PSI)
    assert sorted(visit(address)["variables"]["model"][0] for address in health["Inputs"]["links"]) == [
        *MODELS
    ]


@pytest.mark.parametrize(
    "address",
    [
        f"/d/{HEALTH}",
        f"/d/{HEALTH}?var-model=churn&var-model=fraud",
        f"/d/{DIAGNOSIS}?var-model=fraud",
        f"/d/{DIAGNOSIS}?var-model=fraud&var-feature=score&var-feature=country",
        f"/d/{FORENSICS}?var-model=fraud&var-feature=score",
    ],
)
def test_the_links_between_dashboards_never_lead_to_empty_panels(visit, address):
    start = visit(address)
    assert len(start["links"]) == 2
    for shown in map(visit, start["links"].values()):
        if shown["uid"] == HEALTH:
            assert len(shown["panels"]["Inputs"]["series"]["A"]) == len(MODELS)
            continue
        assert is_whole(shown)
        assert start["uid"] == HEALTH or shown["variables"]["model"] == ["fraud"]
        if shown["uid"] == FORENSICS:
            (feature,) = shown["variables"]["feature"]
            assert feature != "$__all" and shown["panels"]["Share of each bin"]["series"]["A"]


def test_names_with_quotes_and_backslashes_are_found(visit):
    shown = visit(
        f"/d/{DIAGNOSIS}?var-model=fraud&var-feature={quote(ODD)}&var-segment=country%3D{quote(ODD)}"
    )
    assert series(shown, PanelId.PSI) == [{"feature": ODD, "segment": f"country={ODD}"}]
    assert [own["kind"] for own in shown["panels"]["How they were broken"]["series"]["A"]] == ["above"]
    assert shown["panels"]["Violations of contracts in $window"]["series"]["B"] == [{"feature": ODD}]
    (address,) = shown["panels"]["PSI over $window"]["links"]
    assert (bins := visit(address))["variables"]["feature"] == [ODD]
    assert bins["panels"]["Reference against current"]["series"]["A"]


def test_costs_are_charted_for_a_model_that_has_prices(visit):
    panels = visit(f"/d/{DIAGNOSIS}?var-model=price")["panels"]
    excess = panels["Excess loss over $period, with its 95% interval"]["series"]
    assert (excess["A"], excess["B"]) == ([{}], [{"bound": "lower"}, {"bound": "upper"}])
    assert panels["Loss over $period, by segment"]["series"]["A"] == [{"segment": "all"}]
    assert "excess" in {own["figure"] for own in panels["Cost of the open incidents"]["series"]["A"]}


def test_every_measure_that_is_exported_can_be_charted(visit):
    shown = visit(f"/d/{DIAGNOSIS}?var-model=churn&var-measure=average_precision")
    assert series(shown, PanelId.PERFORMANCE) == [{}]
    listed = shown["panels"]["Every measure over $period"]["series"]["A"]
    assert {own["of"] for own in listed if own["measure"] == "average_precision"} == {"measured", "reference"}


def test_the_source_is_grafanas_default_unless_the_settings_name_one(visit):
    assert visit(f"/d/{HEALTH}")["variables"]["datasource"] == ["default"]
    alerting = {"grafana_url": "http://grafana", "grafana_datasource": "another"}
    links = Links.of(Settings(models={"fraud": {"reference": ""}}, alerting=alerting))
    shown = visit(quote(links.annotations("Any", FORENSICS, "viewPanel=107")["dashboard_url"], ":/?&="))
    assert (
        shown["variables"]["datasource"]
        == visit(shown["links"]["1 Health"])["variables"]["datasource"]
        == ["another"]
    )
