"""What the three dashboards share: the data source, variables, links, annotations and kinds of panel."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from grafana_foundation_sdk.builders import barchart, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as kinds
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from driftgauge.provision.files import GENERATED
from driftgauge.provision.links import DIAGNOSIS, FORENSICS, HEALTH

Panel: TypeAlias = timeseries.Panel | table.Panel | stat.Panel | barchart.Panel

DATASOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "driftgauge"
NO_DATA = "No data"
_VARIABLES = {"period": "window"}
"""Those that are not named after their label."""
_LAYERS = {HEALTH: "1 Health", DIAGNOSIS: "2 Diagnosis", FORENSICS: "3 Forensics"}


def chosen(variable: str, prefix: str = "") -> str:
    """A matcher. Grafana escapes no quotes by default, so the value goes into a raw string, as a pattern."""
    return f"{_VARIABLES.get(variable, variable)}=~`{prefix}${{{variable}:regex}}`"


def select(metric: str, variables: str = "model", *more: str, **fixed: str) -> str:
    """A selector that follows these dashboard variables."""
    matchers = [*map(chosen, variables.split()), *more]
    matchers += [f'{label}="{value}"' for label, value in fixed.items()]
    return f"driftgauge_{metric}{{{', '.join(matchers)}}}"


def agreed(by: str, series: str) -> str:
    """Every replica exports the same values, so `max` takes them once."""
    return f"max by ({by}) ({series})" if by else f"max({series})"


def line(expression: str, legend: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).expr(expression).legend_format(legend).range()


def now(expression: str, legend: str = "") -> prometheus.Dataquery:
    """Without a legend, a table that has a column for each label."""
    query = prometheus.Dataquery().datasource(DATASOURCE).expr(expression).instant()
    return query.legend_format(legend) if legend else query.format(PromQueryFormat.TABLE)


def describe(
    panel: Panel, title: str, description: str, queries: Sequence[prometheus.Dataquery], unit: str, width: int
) -> None:
    panel.title(title).description(description).datasource(DATASOURCE).unit(unit).span(width).height(9)
    for position, query in enumerate(queries):
        panel.with_target(query.ref_id(chr(ord("A") + position)))


def chart(
    title: str, description: str, *queries: prometheus.Dataquery, unit: str = "none", width: int = 12
) -> timeseries.Panel:
    panel = timeseries.Panel().no_value(NO_DATA).legend(legend()).show_points(styles.VisibilityMode.NEVER)
    describe(panel, title, description, queries, unit, width)
    tooltip = (
        common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI).sort(styles.SortOrder.DESCENDING)
    )
    return panel.tooltip(tooltip)


def legend() -> common.VizLegendOptions:
    options = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    return options.placement(styles.LegendPlacement.BOTTOM)


def dashed(panel: timeseries.Panel, query: str, colour: str) -> timeseries.Panel:
    """Draw one query's lines as a threshold."""
    return panel.override_by_query(
        query,
        [
            kinds.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour}),
            kinds.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [8, 8]}),
        ],
    )


def grid(title: str, description: str, query: prometheus.Dataquery, unit: str = "none") -> table.Panel:
    panel = table.Panel()
    describe(panel, title, description, [query], unit, 24)
    return panel


def columns(*names: str, **renamed: str) -> kinds.DataTransformerConfig:
    """Put a table's columns in this order, and drop its time and, unless it is named, its value."""
    order = [*names, *renamed]
    return kinds.DataTransformerConfig(
        "organize",
        options={
            "excludeByName": {name: True for name in ("Time", "Value") if name not in order},
            "indexByName": {name: position for position, name in enumerate(order)},
            "renameByName": renamed,
        },
    )


def matrix(row: str, column: str) -> kinds.DataTransformerConfig:
    options = {"rowField": row, "columnField": column, "valueField": "Value", "emptyValue": "null"}
    return kinds.DataTransformerConfig("groupingToMatrix", options=options)


def steps(base: str, *above: tuple[float, str]) -> dashboard.ThresholdsConfig:
    levels = [kinds.Threshold(color=base), *(kinds.Threshold(value, colour) for value, colour in above)]
    return dashboard.ThresholdsConfig().mode(kinds.ThresholdsMode.ABSOLUTE).steps(levels)


def mapping(meanings: dict[str, tuple[str, str]]) -> list[kinds.ValueMapping]:
    """From a value to its text and colour."""
    options = {value: kinds.ValueMappingResult(text, colour) for value, (text, colour) in meanings.items()}
    return [kinds.ValueMap(options=options)]


def link(title: str, uid: str, *query: str) -> dashboard.DashboardLink:
    url = "&".join([f"/d/{uid}?${{__url_time_range}}", "${datasource:queryparam}", *query])
    return dashboard.DashboardLink(title).type(kinds.DashboardLinkType.LINK).url(url)


def variable(name: str, series: str, *, several: bool = False, first: str = "") -> dashboard.QueryVariable:
    query = f"label_values({series}, {_VARIABLES.get(name, name)})"
    result = dashboard.QueryVariable(name).label(name.capitalize()).datasource(DATASOURCE)
    result.query(query).definition(query).sort(kinds.VariableSort.ALPHABETICAL_ASC)
    result.refresh(kinds.VariableRefresh.ON_TIME_RANGE_CHANGED)
    result.multi(several or name == "segment")
    if several:
        result.include_all(True).all_value(".+").current(kinds.VariableOption(text="All", value="$__all"))
    elif first:
        result.current(kinds.VariableOption(text=first, value=first))
    return result


def board(uid: str, description: str, carried: Mapping[str, str]) -> dashboard.Dashboard:
    """`carried` are the variables that a link to another dashboard takes along.

    Grafana keeps whatever an address says, so several values, or All, must never reach a variable for one.
    """
    layers = [
        link(title, other, *(f"${{{name}:queryparam}}" for name in carried.get(other, "").split()))
        for other, title in _LAYERS.items()
        if other != uid
    ]
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    return (
        dashboard.Dashboard(f"driftgauge / {_LAYERS[uid]}")
        .uid(uid)
        .description(f"{description} {GENERATED}.")
        .tags([TAG])
        .timezone("utc")
        .time("now-6h", "now")
        .refresh("30s")
        .tooltip(kinds.DashboardCursorSync.CROSSHAIR)
        .links([*layers])
        .with_variable(source.current(kinds.VariableOption(text="default", value="default")))
    )


def model_board(uid: str, description: str, carried: Mapping[str, str]) -> dashboard.Dashboard:
    """About one model, with its incidents, versions and notes marked on the charts."""
    result = board(uid, description, carried).with_variable(variable("model", "driftgauge_fresh"))
    incidents = agreed("incident, severity, summary", select("incident_info"))
    title = "Incident {{incident}}, {{severity}}"
    result.annotation(_annotation("Incidents", "orange", incidents, title, "{{summary}}"))
    alerts = agreed("incident, feature, summary", select("alert_info"))
    mark = _annotation("Alerts", "gray", alerts, "{{feature}}, in incident {{incident}}", "{{summary}}")
    result.annotation(mark.enable(False))
    for name, colour, matcher in (("Model versions", "purple", "="), ("Notes and changes", "blue", "!=")):
        logged = select("annotation_timestamp_seconds", "model", f'kind{matcher}"version"')
        expression = agreed("kind, author, text", logged) + " * 1000"
        mark = _annotation(name, colour, expression, "{{kind}}, by {{author}}", "{{text}}")
        result.annotation(mark.use_value_for_time(True))
    return result


def _annotation(name: str, colour: str, expression: str, title: str, text: str) -> dashboard.AnnotationQuery:
    annotation = dashboard.AnnotationQuery().name(name).datasource(DATASOURCE).enable(True).icon_color(colour)
    return annotation.expr(expression).title_format(title).text_format(text)


def add_rows(result: dashboard.Dashboard, rows: dict[str, list[Panel]]) -> dashboard.Dashboard:
    for title, panels in rows.items():
        result.with_row(dashboard.Row(title))
        for panel in panels:
            result.with_panel(panel)
    return result
