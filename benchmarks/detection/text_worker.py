"""Runs in an environment of its own: `python -m benchmarks.detection.text_worker JOB IN OUT [MODEL]`."""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np


def embed(texts: str, out: str, model: str) -> None:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model, device="cpu")
    np.save(
        out, encoder.encode(json.loads(Path(texts).read_text()), batch_size=64, normalize_embeddings=True)
    )


def judge(vectors: str, out: str) -> None:
    """By peer: its statistic for each window, and its CPU seconds for one vector."""
    import pandas as pd
    from alibi_detect.cd import MMDDrift
    from evidently.legacy.metrics.data_drift.embedding_drift_methods import distance, model

    reference, windows = (np.load(vectors)[name] for name in ("reference", "windows"))
    mmd = MMDDrift(reference, backend="pytorch", n_permutations=1, device="cpu")
    peers = {
        "centroid": lambda window: distance()(pd.DataFrame(window), pd.DataFrame(reference))[0],
        "mmd": lambda window: mmd.score(window)[1],
        "classifier": lambda window: model()(pd.DataFrame(window), pd.DataFrame(reference))[0],
    }
    found = {}
    for name, peer in peers.items():
        started = time.process_time()
        values = [float(peer(window)) for window in windows]
        found[name] = values, (time.process_time() - started) / windows[..., 0].size
    Path(out).write_text(json.dumps(found))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](*sys.argv[2:])
