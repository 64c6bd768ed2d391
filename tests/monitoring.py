"""The checked-in Prometheus and Alertmanager files, run with only addresses and intervals replaced."""

import re
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from driftgauge.provision.incident_rules import TICKET_WAIT
from tests.stack import Alertmanager, Prometheus, Webhook

CHECKED_IN = Path(__file__).parents[1] / "prometheus"
PAGE, TICKET = "/page", "/ticket"

_INTERVAL = re.compile(r"\b(scrape_interval|scrape_timeout|evaluation_interval|interval): \w+")
_GROUPING = re.compile(r"\b(group_wait|group_interval): \w+")


class Monitoring(NamedTuple):
    prometheus: Prometheus
    alertmanager: Alertmanager
    webhook: Webhook
    """`webhook.alerts(PAGE)` are the pages, and `webhook.alerts(TICKET)` the tickets."""

    def notifications(self):
        """Each one's path, status and incidents, in the order of their arrival."""
        return [
            (path, body["status"], *(alert["labels"].get("incident") for alert in body["alerts"]))
            for path, body in self.webhook.received
        ]


@contextmanager
def monitoring(folder, *replicas, interval="1s", provisioned=None):
    """Scrape each `host:port` in `replicas`. Files in `provisioned` replace the checked-in ones."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        webhook = stack.enter_context(Webhook())
        replaced = {
            "driftgauge:9464": '", "'.join(replicas),
            "pager:8080": webhook.address,
            f"for: {TICKET_WAIT}": "for: 5s",
            '"pending"}[5m]': '"pending"}[3s]',
        }

        def copy(name):
            source = provisioned if provisioned and (provisioned / name).exists() else CHECKED_IN
            text = _INTERVAL.sub(rf"\1: {interval}", _GROUPING.sub(r"\1: 1s", (source / name).read_text()))
            for old, new in replaced.items():
                text = text.replace(old, new)
            (folder / name).write_text(text)
            return folder / name

        alertmanager = stack.enter_context(Alertmanager(copy("alertmanager.yml")))
        replaced["alertmanager:9093"] = alertmanager.address
        copy("driftgauge.rules.yml")
        # Prometheus may evaluate before it has found Alertmanager, and by default resends after a minute.
        prometheus = stack.enter_context(Prometheus(copy("prometheus.yml"), "--rules.alert.resend-delay=1s"))
        yield Monitoring(prometheus, alertmanager, webhook)
