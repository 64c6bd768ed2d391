"""python -m benchmarks.detection [PART ...] [--bikes FILE] [--texts FILE]: see docs/detection.md."""

import argparse
from collections.abc import Callable
from pathlib import Path

from benchmarks.detection import datasets, embeddings, self_calibration, simulated, text_model
from benchmarks.detection.causes import causes
from benchmarks.detection.real import contest
from benchmarks.detection.tables import Table
from benchmarks.detection.texts import Corpus

_VARIANTS: dict[str, dict[str, object]] = {
    ", time zone not set": {"timezone": "UTC"},
    ", by origin and carrier": {"segments": ["origin", "carrier"]},
    ", joint": {"joint": True},
    ", calibrating itself": {"learns": False},
}
_NEEDS = dict.fromkeys(["bikes", "bikes28"], "--bikes") | dict.fromkeys(
    ["embeddings", "peers", "assistant"], "--texts"
)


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
        "parts", nargs="*", metavar="PART", help=f"{', '.join([*parts, *_NEEDS])}. Default: all."
    )
    parser.add_argument(
        "--bikes", type=Path, metavar="FILE", help="hour.csv of the UCI bike sharing data set."
    )
    parser.add_argument("--texts", type=Path, metavar="FILE", help="A CSV file of texts and their topics.")
    parser.add_argument("--embedder", default="sentence-transformers/all-MiniLM-L6-v2", metavar="MODEL")
    parser.add_argument(
        "--cache", type=Path, default=Path("build/texts"), help="For embeddings, and the peers' environment."
    )
    arguments = parser.parse_args()
    if arguments.texts:
        corpus = Corpus(arguments.texts, arguments.embedder, arguments.cache)
        parts["embeddings"] = lambda: embeddings.contest(corpus)
        parts["peers"] = lambda: embeddings.peers(corpus)
        parts["assistant"] = lambda: text_model.table(corpus)
    if path := arguments.bikes:
        parts["bikes"] = lambda: contest(
            "Bike sharing, after a year", datasets.bikes(path), "2011-01-01", 365, {}
        )
        parts["bikes28"] = lambda: contest(
            "Bike sharing, after 28 days", datasets.bikes(path), "2012-04-02", 28, {}
        )
    if unknown := [name for name in arguments.parts if name not in parts]:
        name = unknown[0]
        parser.error(f"{name} needs {_NEEDS[name]}" if name in _NEEDS else f"no part is called {name}")
    for name in arguments.parts or parts:
        print(parts[name](), flush=True)


if __name__ == "__main__":
    main()
