"""Where an alert sends its reader. The dashboards' generator gives these ids to its dashboards and panels."""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from consumer.config.settings import Settings
from sketches.derived.contract import Contract

HEALTH = "driftgauge-health"
DIAGNOSIS = "driftgauge-diagnosis"
FORENSICS = "driftgauge-forensics"
OF_A_CONTRACT = "(.*)" + re.escape(Contract("").name).replace("\\ ", " ")
"""A pattern for the feature of an alert on a contract. The metrics name just its column."""


class PanelId(IntEnum):
    PSI = 101
    CUSUM = 102
    PERFORMANCE = 103
    TRAFFIC = 104
    LAG = 105
    REJECTED = 106
    SERVICE = 107
    VERSIONS = 108
    CONTRACTS = 109
    COVERAGE = 110
    SEGMENTS = 111


@dataclass(frozen=True)
class Links:
    page: str
    runbook: str
    grafana: str | None
    datasource: str | None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        alerting = settings.alerting
        host, _, port = settings.listen.rpartition(":")
        host = "localhost" if host in ("0.0.0.0", "[::]") else host
        page = (alerting.page_url or f"http://{host}:{port}").rstrip("/")
        grafana = alerting.grafana_url and alerting.grafana_url.rstrip("/")
        return cls(page, alerting.runbook_url or f"{page}/runbook", grafana, alerting.grafana_datasource)

    def annotations(self, alert: str, dashboard: str, query: str, within: str = "") -> dict[str, str]:
        """Prometheus templates. After the model come `query` for a dashboard, and `within` for the page."""
        model = "{{ $labels.model | urlquery }}"
        links = {
            "page_url": f"{self.page}/?model={model}{within}",
            "runbook_url": f"{self.runbook}#{alert.lower()}",
        }
        if self.grafana:
            source = f"var-datasource={self.datasource}&" if self.datasource else ""
            links["dashboard_url"] = f"{self.grafana}/d/{dashboard}?{source}var-model={model}&{query}"
        return links
