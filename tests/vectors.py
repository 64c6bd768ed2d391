"""Made-up embeddings that behave as real ones do: topics of uneven size, and some directions left empty."""

import numpy as np


class Embedder:
    def __init__(self, width=96, topics=30, seed=0, quiet=12):
        self.random = np.random.default_rng(seed)
        self.basis = np.linalg.qr(self.random.normal(size=(width, width)))[0][: width - quiet]
        # The last ten are for topics that the reference lacks.
        self.centres = self.random.normal(size=(topics + 10, width - quiet))
        self.shares = self.random.dirichlet(np.full(topics, 5))
        self.new = topics

    def of(self, topics):
        points = (
            self.centres[topics] + 0.7 * self.random.normal(size=self.centres[topics].shape)
        ) @ self.basis
        return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)

    def topics(self, rows, topic=0, share=0.0):
        usual = self.random.choice(len(self.shares), rows, p=self.shares)
        return np.where(self.random.random(rows) < share, topic, usual)

    def draw(self, rows, topic=0, share=0.0):
        return self.of(self.topics(rows, topic, share))


def sentences(rows, seed=0):
    random = np.random.default_rng(seed)
    words = [
        "where",
        "is",
        "my",
        "card",
        "transfer",
        "why",
        "was",
        "the",
        "payment",
        "declined",
        "can",
        "top",
        "up",
    ]
    return [" ".join(random.choice(words, size)).capitalize() + "?" for size in random.integers(4, 25, rows)]
