"""python -m benchmarks.detection [PART ...] [--bikes hour.csv]: prints the tables of docs/detection.md."""

import argparse
from collections.abc import Callable
from pathlib import Path

from benchmarks.detection import datasets, self_calibration, simulated
from benchmarks.detection.causes import causes
from benchmarks.detection.real import contest
from benchmarks.detection.tables import Table

_VARIANTS: dict[str, dict[str, object]] = {
    ", time zone not set": {"timezone": "UTC"},
    ", by origin and carrier": {"segments": ["origin", "carrier"]},
    ", joint": {"joint": True},
    ", calibrating itself": {"learns": False},
}


def main() -> None:
    parts: dict[str, Callable[[], Table]] = {
        "independent": simulated.independent,
        "seasonal": simulated.seasonal,
        "itself": self_calibration.table,
        "ramp": simulated.ramp,
        "causes": causes,
        "january": lambda: contest(
            "Flights from January", datasets.flights(), "2013-01-01T05:00", 28, _VARIANTS
        ),
        "july": lambda: contest("Flights from July", datasets.flights(), "2013-07-01T04:00", 28, _VARIANTS),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detection")
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}, bikes, bikes28. Default: all."
    )
    parser.add_argument(
        "--bikes", type=Path, metavar="FILE", help="hour.csv of the UCI bike sharing data set."
    )
    arguments = parser.parse_args()
    if path := arguments.bikes:
        parts["bikes"] = lambda: contest(
            "Bike sharing, after a year", datasets.bikes(path), "2011-01-01", 365, {}
        )
        parts["bikes28"] = lambda: contest(
            "Bike sharing, after 28 days", datasets.bikes(path), "2012-04-02", 28, {}
        )
    if unknown := [name for name in arguments.parts if name not in parts]:
        parser.error(
            f"{unknown[0]} needs --bikes" if "bikes" in unknown[0] else f"no part is called {unknown[0]}"
        )
    for name in arguments.parts or parts:
        print(parts[name](), flush=True)


if __name__ == "__main__":
    main()
