"""How few events each method needs to find a topic, at equal false alarms, and what that costs."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean, mannwhitneyu

from benchmarks.detection.embedding_rivals import (
    RIVALS,
    SPAN,
    Cells,
    Centroid,
    DomainClassifier,
    EmbeddingMethod,
    Mmd,
)
from benchmarks.detection.tables import Table
from benchmarks.detection.texts import Corpus, Draw
from sketches import build_reference
from sketches.columns import Floats, Indices, Vectors

_CASES = [("new", share) for share in (0.02, 0.03, 0.05, 0.1)] + [("known", s) for s in (0.03, 0.05, 0.1)]
_DRAWS = 4
_HEALTHY_STREAMS = 60
_STREAMS_FOR_A_TOPIC = 2
_FALSE_ALARMS = 0.05
_PEERS_WINDOW = 1000


class _Trials(NamedTuple):
    reference: Vectors
    vectors: Vectors
    healthy: list[Indices]
    """Streams of rows of `vectors`."""
    faulty: list[list[Indices]]
    """By case."""


def contest(corpus: Corpus) -> Table:
    names = [f"{kind.capitalize()} topic {'+' * (kind == 'known')}{share:.0%}" for kind, share in _CASES]
    table, draws = Table(f"Embeddings of {corpus.model}", ["Method", *names]), trials(corpus, range(_DRAWS))
    found = []
    for method in (Cells, *RIVALS):
        by_window = np.concatenate([delays(method, own) for own in draws], axis=1)
        best = by_window[np.arange(len(_CASES)), :, gmean(by_window, axis=1).argmin(axis=1)]
        table.add(method.name, *(f"{round(gmean(own), -1):,.0f} ({(own > SPAN).sum()})" for own in best))
        found.append(gmean(best, axis=1))
    table.add(
        "driftgauge / the best rival", *(f"{ratio:.2f}" for ratio in found[0] / np.min(found[1:], axis=0))
    )
    return table


def trials(corpus: Corpus, numbers: Sequence[int]) -> list[_Trials]:
    return [_trials(corpus.vectors, corpus.draw(number), np.random.default_rng(number)) for number in numbers]


def _trials(vectors: Vectors, draw: Draw, random: np.random.Generator) -> _Trials:
    live = np.sort(np.concatenate([draw.usual, *draw.new]))

    def stream(topic: Indices, share: float) -> Indices:
        is_topic = (np.arange(2 * SPAN) >= SPAN) & (random.random(2 * SPAN) < share)
        rows = np.where(is_topic, random.choice(topic, 2 * SPAN), random.choice(draw.usual, 2 * SPAN))
        return np.searchsorted(live, rows)

    healthy = [stream(draw.usual, 0) for _ in range(_HEALTHY_STREAMS)]
    faulty = [
        [stream(topic, share) for topic in getattr(draw, kind) * _STREAMS_FOR_A_TOPIC]
        for kind, share in _CASES
    ]
    return _Trials(vectors[draw.reference], vectors[live], healthy, faulty)


def delays(kind: type[EmbeddingMethod], own: _Trials) -> Floats:
    """Events to the first alarm, by case, stream and window. A miss counts as twice the span."""
    method = kind(own.reference, own.vectors)
    peaks = [[looks.max() for looks in method.watch(stream)] for stream in own.healthy]
    thresholds = np.quantile(peaks, 1 - _FALSE_ALARMS, axis=0)

    def delay(looks: Floats, threshold: float) -> float:
        """Halfway since the look before, so that looking seldom costs nothing."""
        is_over = looks > threshold
        return (is_over.argmax() + 0.5) * SPAN / len(looks) if is_over.any() else 2 * SPAN

    return np.array([[list(map(delay, method.watch(s), thresholds)) for s in case] for case in own.faulty])


def peers(corpus: Corpus) -> Table:
    """The peers' own code beside the reimplementations, on healthy windows and on 5% of a new topic."""
    columns = "Method", "Largest difference", "Separation: theirs", "Reimplemented", "µs of CPU a vector"
    table, [own] = Table("Alibi Detect and Evidently", list(columns)), trials(corpus, [0])
    faulty = own.faulty[_CASES.index(("new", 0.05))][: len(corpus.draw(0).new)]
    windows = np.array([stream[-_PEERS_WINDOW:] for stream in [*faulty, *own.healthy[: len(faulty)]]])
    with TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", reference=own.reference, windows=own.vectors[windows])
        corpus.run("judge", f"{folder}/in.npz", f"{folder}/out.json")
        theirs = json.loads(Path(folder, "out.json").read_text())
    for name, (key, kind) in {
        "Evidently's centroid distance": ("centroid", Centroid),
        "Alibi Detect's MMD": ("mmd", Mmd),
        "Evidently's domain classifier": ("classifier", DomainClassifier),
    }.items():
        (values, cost), method = theirs[key], kind(own.reference, own.vectors)
        both = np.array([values, list(map(method.of, windows))])
        aucs = mannwhitneyu(*np.split(both, 2, axis=1), axis=1).statistic / len(faulty) ** 2
        apart = np.abs(both[0] - both[1]).max() / np.ptp(values)
        table.add(name, f"{apart:.1%}", *(f"{auc:.2f}" for auc in aucs), f"{cost * 1e6:,.0f}")
    reference, started = build_reference({"v": own.reference}, embeddings=["v"]), time.process_time()
    for window in windows:
        reference.measure(reference.sketch({"v": own.vectors[window]}))
    table.add("driftgauge", "", "", "", f"{(time.process_time() - started) / windows.size * 1e6:.1f}")
    return table
