"""Texts with their topics, their embeddings, and the environment in which other people's code runs."""

import csv
import gzip
import hashlib
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sketches.columns import Indices, Vectors

_REQUIREMENTS = ["alibi-detect==0.13.0", "evidently==0.7.23", "pandas<3", "sentence-transformers==5.7.0"]
_REQUIREMENTS += ["torch==2.8.0"]  # Alibi Detect needs `torch.jit.script`.
_ONE_THREAD_AND_NO_TELEMETRY = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY"], "1"
)
_REFERENCE_ROWS = 6000
_TOPICS_IN_A_DRAW = 8


class Draw(NamedTuple):
    """Rows of the corpus. Only those of `reference` are in the reference."""

    reference: Indices
    usual: Indices
    new: list[Indices]
    """By topic, as are the next."""
    known: list[Indices]


@dataclass(frozen=True)
class Corpus:
    file: Path
    """A CSV file, gzipped or not, with a header and two columns: a text and its topic."""
    model: str
    cache: Path

    @cached_property
    def _columns(self) -> list[tuple[str, ...]]:
        opened = gzip.open if self.file.suffix == ".gz" else open
        with opened(self.file, "rt", newline="", encoding="utf-8") as file:
            return list(zip(*list(csv.reader(file))[1:], strict=True))

    @property
    def texts(self) -> tuple[str, ...]:
        return self._columns[0]

    @cached_property
    def topics(self) -> Indices:
        return np.unique(self._columns[1], return_inverse=True)[1]

    @cached_property
    def vectors(self) -> Vectors:
        texts = json.dumps(self.texts)
        file = self.cache / f"{hashlib.sha256((self.model + texts).encode()).hexdigest()[:16]}.npy"
        if not file.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            (source := file.with_suffix(".json")).write_text(texts)
            self.run("embed", source, file, self.model)
        return np.load(file)

    def draw(self, number: int) -> Draw:
        """Only every second topic is new or grows, since the design was chosen on the others."""
        tried = np.random.default_rng(0).permutation(np.arange(1, self.topics.max() + 1, 2))
        new, known, _ = np.split(
            np.roll(tried, -number * _TOPICS_IN_A_DRAW), [_TOPICS_IN_A_DRAW, 2 * _TOPICS_IN_A_DRAW]
        )
        rows = np.random.default_rng(number).permutation(np.flatnonzero(~np.isin(self.topics, new)))
        reference, usual = np.split(rows, [min(_REFERENCE_ROWS, len(rows) * 2 // 3)])
        return Draw(
            reference,
            usual,
            [np.flatnonzero(self.topics == topic) for topic in new],
            [usual[self.topics[usual] == topic] for topic in known],
        )

    def run(self, *arguments: object) -> None:
        """A job of `text_worker`."""
        python, uv = self.cache / "peers" / "bin" / "python", [sys.executable, "-m", "uv", "--quiet"]
        if not python.exists():
            subprocess.run([*uv, "venv", "--python", sys.executable, python.parents[1]], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *_REQUIREMENTS], check=True)
        command = [python, "-m", "benchmarks.detection.text_worker", *map(str, arguments)]
        subprocess.run(command, env=os.environ | _ONE_THREAD_AND_NO_TELEMETRY, check=True)
