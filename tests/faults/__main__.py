"""The long fault run: `python -m tests.faults`."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.faults.harness import run

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--events", type=int, default=5_000_000)
parser.add_argument("--faults", type=int, default=100, help="at least 11, one of each kind")
parser.add_argument("--client", choices=["kafka-python", "confluent"], default="kafka-python")
parser.add_argument(
    "--redis",
    dest="flavour",
    choices=["system", "redis", "valkey"],
    default="system",
    help="the installed Redis, or conda-forge's newest Redis or Valkey",
)
with tempfile.TemporaryDirectory() as folder:
    result = run(Path(folder), **vars(parser.parse_args()), tell=lambda line: print(line, flush=True))
print(*result.mismatches[:30], sep="\n")
print(", ".join(f"{count} {kind}" for kind, count in result.faults.most_common()))
print(f"{result.events:,} events, {result.faults.total()} faults, {result.alerts} alerts, {result.seconds} s")
print(
    f"Lost: {result.lost}. Doubled: {result.doubled}. Unlike the undisturbed run: {len(result.mismatches)}."
)
sys.exit(bool(result.lost or result.doubled or result.mismatches))
