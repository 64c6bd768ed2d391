"""Damage is noticed, in whichever way a record is encoded."""

from contextlib import closing

import msgspec
import numpy as np
import pytest

from consumer.errors import DamagedRecordError
from consumer.state.packing import pack, unpack
from consumer.store.connect import open_store
from consumer.store.interface import TOKEN_BYTES
from consumer.store.transaction import Transaction, transact

NUMBERS = np.random.default_rng(0).integers(1000, size=20).tolist()
ENCODINGS = {
    "msgpack": (msgspec.msgpack.encode(NUMBERS), msgspec.msgpack.decode),
    "json": (msgspec.json.encode(NUMBERS), msgspec.json.decode),
    "packed": (pack(NUMBERS), lambda record: unpack(record, list[int])),
    "number": (b"1234", int),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_no_flipped_bit_and_no_cut_goes_unnoticed(encoding):
    payload, decode = ENCODINGS[encoding]
    with closing(open_store(":memory:", "test")) as store:
        transact(store, "m", lambda transaction: transaction.put("key", payload))
        assert Transaction(store, "m").decode("key", decode) == decode(payload)
        (sound,) = store.read("m", ["key"])
        bits = range(8 * (len(sound) - TOKEN_BYTES))
        flipped = [(int.from_bytes(sound) ^ 1 << bit).to_bytes(len(sound)) for bit in bits]
        for record in flipped + [sound[:length] for length in range(TOKEN_BYTES, len(sound))]:
            store.commit("m", {}, {"key": record})
            with pytest.raises(DamagedRecordError):
                Transaction(store, "m").decode("key", decode)
