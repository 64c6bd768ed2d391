"""The long fault run: `python -m tests.faults`."""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from tests.faults.harness import run
from tests.faults.schedule import schedule

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--events", type=int, default=5_000_000)
parser.add_argument("--faults", type=int, default=100, help="each kind comes once before any comes again")
parser.add_argument("--brokers", type=int, choices=[1, 3], default=3)
parser.add_argument("--no-deploys", action="store_true", help="then the logs of alerts must be equal too")
parser.add_argument("--client", choices=["kafka-python", "confluent"], default="kafka-python")
parser.add_argument(
    "--redis",
    dest="flavour",
    choices=["system", "redis", "valkey"],
    default="system",
    help="the installed Redis, or conda-forge's newest Redis or Valkey",
)
options = vars(parser.parse_args())
options["faults"] = schedule(
    random.Random(options["seed"]),
    options["faults"],
    cluster=options.pop("brokers") == 3,
    deploys=not options.pop("no_deploys"),
)
with tempfile.TemporaryDirectory() as folder:
    result = run(Path(folder), **options, tell=lambda line: print(line, flush=True))
print(*result.mismatches[:30], sep="\n")
print(", ".join(f"{count} {kind}" for kind, count in result.faults.most_common()))
print("Extra alerts:", ", ".join(f"{n} {kind}" for kind, n in result.extra_alerts.most_common()) or "none")
print(f"{result.events:,} events, {result.faults.total()} faults, {result.alerts} alerts, {result.seconds} s")
print(
    f"Lost: {result.lost}. Doubled: {result.doubled}. Unlike the undisturbed run: {len(result.mismatches)}."
)
sys.exit(bool(result.lost or result.doubled or result.mismatches))
