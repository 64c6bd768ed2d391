"""A model that routes support tickets, with a probability for each class."""

import numpy as np
from scipy.special import softmax

from consumer.times import DAY

CLASSES = ["card", "prepaid_card", "loan"]
START = 1_767_225_600_000


def drawn(random, logits):
    """Probabilities, and classes that follow them."""
    chances = softmax(logits, axis=1)
    return chances, (chances.cumsum(axis=1)[:, :-1] < random.random((len(logits), 1))).sum(axis=1)


def tickets(rows, seed, classes=CLASSES, day=0, days=2, shift=0.0):
    """`shift` moves `amount` in the later half."""
    random = np.random.default_rng(seed)
    amount, age, noise = random.normal(size=(3, rows))
    amount[rows // 2 :] += shift
    logits = [0 * age, 2 * amount, 1.5 * age - 1, -amount - age][: len(classes)]
    chances, truths = drawn(random, np.column_stack(logits))
    return {
        "ts": START + day * DAY + np.arange(rows) * days * DAY // rows,
        "id": np.array([f"t{seed}-{row}" for row in range(rows)]),
        "amount": amount,
        "age": age,
        "noise": noise,
        "country": random.choice(["DE", "FR"], rows),
        **{f"p_{name}": chances[:, i] for i, name in enumerate(classes)},
        "queue": np.array(classes)[truths],
    }


def table_of(data, classes=CLASSES):
    """As scikit-learn wants it."""
    return np.column_stack([data[f"p_{name}"] for name in sorted(classes)])
