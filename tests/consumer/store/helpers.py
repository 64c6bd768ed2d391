import re
from pathlib import Path

from consumer.store.interface import ABSENT

RECORD = b"12345678payload"

_DOCS = (Path(__file__).parents[3] / "docs" / "deployment.md").read_text()
LEAST_ACL = re.search(r"ACL SETUSER .* >PASSWORD (.*)", _DOCS)[1].split()
CLUSTER_ACL = re.search(r"A Cluster, on every node \| `(.*)`", _DOCS)[1].replace("\\", "").split()


def write(store, model="fraud"):
    return store.commit(model, {"offsets": ABSENT}, {"offsets": RECORD})


def read(store, model="fraud"):
    return store.read(model, ["offsets"])[0]


def use_every_command(store, model):
    return (
        write(store, model)
        and read(store, model) == RECORD
        and store.keys(model, "") == ["offsets"]
        and store.commit(model, {}, {"offsets": None})
    )
