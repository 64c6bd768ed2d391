"""docs/flights.md, from real data through Kafka, Redis, Prometheus and Alertmanager to a webhook."""

import os
import subprocess
import sys
from pathlib import Path

from tests.deployment import COMMAND, Replica
from tests.monitoring import PAGE, monitoring
from tests.stack import wait_until

EXAMPLE = Path(__file__).parents[3] / "examples" / "flights.py"
CANCELLED = {"dep_time", "dep_delay", "arr_time", "arr_delay", "air_time"}


def test_the_blizzard_of_8_february_pages_once(kafka, redis_server, topic, tmp_path):
    name = topic(3)
    environment = {
        "DRIFTGAUGE_KAFKA__BOOTSTRAP_SERVERS": kafka.address,
        "DRIFTGAUGE_KAFKA__GROUP_ID": name,
        "DRIFTGAUGE_STORE": redis_server.url,
    }

    def call(*command):
        subprocess.run(command, cwd=tmp_path, env=os.environ | environment, check=True)

    call(sys.executable, EXAMPLE)
    call(
        *COMMAND,
        "init",
        "january.csv",
        "--timestamp",
        "ts",
        "--model",
        "flights",
        "--topic",
        name,
        "--timezone",
        "America/New_York",
    )
    replica = Replica(tmp_path, [], environment)
    try:
        with monitoring(tmp_path / "monitoring", replica.wait_ready().address) as watching:
            call(*COMMAND, "send", "february.csv", "--until", "2013-02-08")
            wait_until(lambda: any(s.value > 5500 for s in replica.samples("driftgauge_events_total")), 60)
            call(*COMMAND, "send", "february.csv", "--since", "2013-02-08", "--until", "2013-02-09T03:00")
            (page,) = wait_until(lambda: watching.webhook.alerts(PAGE), 90, "a page")
            (incident,) = watching.prometheus.query("driftgauge:incident")  # So no ticket is waiting.
        replica.stop()
    finally:
        replica.kill()
        replica.wait()
    assert watching.notifications() == [(PAGE, "firing", incident["metric"]["incident"])]
    text = page["annotations"]
    assert text["feature"] in CANCELLED
    assert text["summary"].startswith(f"flights: {text['feature']}")
    assert "Onset: 8 Feb 2013" in text["description"]
