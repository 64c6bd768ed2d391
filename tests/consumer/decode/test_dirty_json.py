"""Dirty input spoils no more than itself, checked against the standard library's parser."""

import json
import random
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.decode.decoders import Decoder
from consumer.decode.reasons import DEEPEST_NESTING, LARGEST_MESSAGE, Reason
from consumer.decode.rows import Rows
from consumer.decode.values import Vocabulary, quick_numbers
from sketches.columns import INVALID, category, number, numbers
from tests.consumer.decode.dirt import DIRT
from tests.consumer.decode.messages import (
    as_json,
    batch,
    decode,
    plain,
    table,
    typical_columns,
    typical_events,
)

WANTED = [ColumnSpec("n", "numeric"), ColumnSpec("c", "categorical")]
GOOD = b'{"n":1.5,"c":"web"}'


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "tombstone"),
        (b"", "broken_json"),
        (GOOD[:-1], "broken_json"),
        (GOOD + GOOD, "broken_json"),
        (GOOD + b"\n" + GOOD, "broken_json"),
        (b'{"n":NaN,', "broken_json"),
        (b'{"n":01e999}', "broken_json"),
        (b"[" + GOOD + b"]", "not_an_object"),
        (b"null", "not_an_object"),
        (b'{"c":"caf\xe9"}', "not_utf8"),
        (GOOD.decode().encode("utf-16"), "not_utf8"),
        (b"[" * 500, "too_deep"),
        (b'{"unused":' + b"[" * DEEPEST_NESTING + b"]" * DEEPEST_NESTING + b"}", "too_deep"),
        (b'{"n":' * 1_000_000, "too_deep"),
        (b" " * LARGEST_MESSAGE + GOOD, "too_large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_message_is_rejected_alone(value, reason):
    rows = decode([GOOD, value, GOOD], WANTED)
    assert rows.rejections == [(1, reason)]
    assert (rows.offsets.tolist(), table(rows)) == ([0, 2], {"n": [1.5, 1.5], "c": ["web", "web"]})


@pytest.mark.parametrize(
    ("raw", "as_number", "as_label"),
    [
        (b"NaN", None, ""),
        (b"-Infinity", "invalid", INVALID),
        (b"1e999", "invalid", INVALID),
        (b"9" * 400, "invalid", INVALID),
        (b"9" * 5000, "invalid", INVALID),
        (b"1" + b"0" * 30, 1e30, "1" + "0" * 30),
        (b'" 2.50 "', 2.5, "2.5"),
        (b"true", 1, "true"),
        (b'{"a":[1e999]}', "invalid", INVALID),
        (b'"a:NaN, Infinity"', "invalid", "a:NaN, Infinity"),
        (b'"cut \\ud83d"', "invalid", "cut \ufffd"),
        (b'"' + b"[" * 900 + b'"', "invalid", "[" * 900),
        (b"[" * (DEEPEST_NESTING - 1) + b"]" * (DEEPEST_NESTING - 1), "invalid", INVALID),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_value_spoils_only_its_column(raw, as_number, as_label):
    rows = decode([b'{"n":%b,"c":"web"}' % raw, b'{"n":1.5,"c":%b,"unused":NaN}' % raw], WANTED)
    assert table(rows) == {"n": [as_number, 1.5], "c": ["web", as_label]}


def test_the_manual_gives_every_reason_its_meaning():
    page = (Path(__file__).parents[3] / "docs" / "formats.md").read_text()
    assert [reason for reason in Reason if f"| `{reason}` | {reason.meaning} |" not in page] == []


words = st.sampled_from(
    ["web", "NA", "", "1", " 2.0", "1_0", "true", "NaN", "Infinity", '\\"', ":NaN,", "1e999"]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(max_size=3)
values = scalars | st.sampled_from([10**400, 0, 1, 1.0, [], [1.0], {"n": float("nan")}])
objects = st.dictionaries(st.sampled_from(["n", "c", "unused"]), values)
documents = objects | st.builds(lambda outer, inner: outer | {"f": inner}, objects, objects | values) | values


@st.composite
def texts(draw):
    text = json.dumps(draw(documents), separators=draw(st.sampled_from([None, (",", ":")])))
    if draw(st.integers(0, 2)) == 0:
        at = draw(st.integers(0, len(text)))
        patch = draw(st.sampled_from(["", *'{}[]",:\\-0e.\n', "NaN", "Infinity", "e999"]))
        text = text[:at] + patch + text[at + draw(st.integers(0, 2)) :]
    return text


def oracle(text):
    try:
        document = json.loads(text)
    except ValueError:
        return None
    if not isinstance(document, dict):
        return None
    inner = document["f"] if isinstance(document.get("f"), dict) else {}
    text = document.get("c")
    if isinstance(text, str):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return [*plain(numbers([document.get("n"), inner.get("n")])), category(text)]


@settings(max_examples=200)
@given(st.lists(texts(), max_size=8), st.integers(0, 8))
def test_any_messages_in_any_batches_agree_with_json_loads(messages, cut):
    wanted = [ColumnSpec("n", "numeric"), ColumnSpec("f.n", "numeric"), ColumnSpec("c", "categorical")]
    decoder, raw = Decoder(EventSettings(), wanted), [text.encode() for text in messages]
    rows = Rows.concatenate([decoder.decode(batch(raw[:cut])), decoder.decode(batch(raw[cut:], cut))])
    expected = dict(enumerate(map(oracle, messages)))
    found = dict(zip(rows.offsets.tolist(), map(list, zip(*table(rows).values(), strict=True)), strict=True))
    assert found == {offset: row for offset, row in expected.items() if row}
    assert [offset for offset, _ in rows.rejections] == [
        offset for offset, row in expected.items() if not row
    ]


@given(st.dictionaries(st.integers(0, 599), values, max_size=16), st.sampled_from([1, 15, 16, 600]))
def test_the_quick_readings_agree_with_the_plain_ones(odd, count):
    floats = [odd.get(row, row / 7) for row in range(count)]
    assert plain(quick_numbers(floats)) == plain(numbers(list(map(number, floats))))
    vocabulary, strings = Vocabulary(), [odd.get(row, "ab"[row % 2]) for row in range(count)]
    for _ in range(2):
        assert vocabulary.read(strings).tolist() == list(map(category, strings))


def test_new_strings_do_not_grow_the_vocabulary():
    vocabulary = Vocabulary()
    for start in range(0, 5000, 100):
        names = [f"shop {index}" for index in range(start, start + 100)]
        assert vocabulary.read(names).tolist() == names
    assert len(vocabulary.read([None]).levels) <= 256


def test_a_long_dirty_stream_reads_the_same_in_any_batches():
    wanted, chance = typical_columns(), random.Random(0)
    messages = [
        chance.choice(list(DIRT.values()))(event, chance.choice(wanted).name)
        if chance.random() < 0.1
        else event
        for event in typical_events(4000)
    ]
    events = EventSettings(fields={"timestamp": "ts"})
    whole, decoder = Decoder(events, wanted).decode(batch(messages)), Decoder(events, wanted)
    pieces = Rows.concatenate(
        [decoder.decode(batch(messages[at : at + 23], at)) for at in range(0, 4000, 23)]
    )
    assert (table(whole), whole.times.tolist()) == (table(pieces), pieces.times.tolist())
    assert whole.rejections == pieces.rejections
    assert sorted([*whole.offsets.tolist(), *dict(whole.rejections)]) == list(range(4000))


@pytest.mark.parametrize("filler", [b"NaN", b'"', b"\\", b"9", b"1e999,", b'"\\ud800",', b"-", b'[""'])
def test_repairs_take_time_in_proportion_to_the_message(filler):
    def seconds(size):
        message, start = as_json({"c": "NaN,"})[:-1] + b',"n":NaN,"x":[' + filler * size, time.process_time()
        assert decode([message], WANTED).rejections
        return time.process_time() - start

    assert seconds(100_000) < 100 * max(seconds(5000), 0.002)
