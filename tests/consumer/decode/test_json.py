"""Plain JSON in the shapes that people use, and the encoder that writes them."""

import pytest
from pydantic import ValidationError

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.decode.assembly import NO_TIME
from consumer.decode.decoders import Decoder
from consumer.decode.rows import NO_ID, Side, identifiers
from consumer.errors import InputError
from consumer.kafka.messages import Message
from driftgauge.topics.encoding import make_encoder
from tests.consumer.decode.messages import START, as_json, batch, decode, table

AMOUNT, CHANNEL = ColumnSpec("amount", "numeric"), ColumnSpec("channel", "categorical")
SCORE = ColumnSpec("score", "numeric", "score")
WANTED = [AMOUNT, CHANNEL, SCORE]
ROW = {"amount": 12.5, "channel": "web", "score": 0.75}
SHAPES = {
    "flat": (ROW, {}),
    "nested": (
        {"in": {"x": {"amount": 12.5, "channel": "web"}}, "out": {"p": 0.75}},
        {"features": "in.x", "score": "out.p"},
    ),
    "vector": (
        {"x": ["web", 7, 12.5], "score": 0.75},
        {"features": "x", "columns": ["channel", "_", "amount"]},
    ),
    "bare vector": ([12.5, "web", 0.75], {"columns": ["amount", "channel"], "score": "[2]"}),
    "one feature apart": (
        {"amount": 12.5, "user": {"via": "web"}, "score": 0.75},
        {"paths": {"channel": "user.via"}},
    ),
    "probabilities in a list": (ROW | {"score": [0.25, 0.75]}, {"score": "score[1]"}),
    "probabilities in a map": (ROW | {"score": {"ok": 0.25, "fraud": 0.75}}, {"score": "score.fraud"}),
    "list of rows": ({"rows": [ROW]}, {"features": "rows[*]", "score": "rows[*].score"}),
    "bare list of rows": ([ROW], {"features": "[*]", "score": "[*].score"}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_are_read_and_written(shape):
    document, fields = SHAPES[shape]
    written = make_encoder(EventSettings(fields=fields), WANTED)(ROW, START)
    rows = decode([document, written], WANTED, fields=fields)
    assert table(rows) == {name: [value] * 2 for name, value in ROW.items()}
    assert rows.times.tolist() == [START, START]


@pytest.mark.parametrize(
    "name", ["emp.var.rate", "a b", 'say "x"\\', "größe", "x[0]", "$key", "a..b", "a.b.c.d.e.f"]
)
def test_a_column_name_may_hold_anything(name):
    assert table(decode([{name: 3}], [ColumnSpec(name, "numeric")])) == {name: [3]}
    assert table(decode([{"f": {name: 3}}], [ColumnSpec(name, "numeric")], fields={"features": "f"})) == {
        name: [3]
    }


def test_a_dot_may_part_keys_or_belong_to_one():
    documents = [{"a.b.c": 1}, {"a": {"b": {"c": 2}}}, {"a": {"b.c": 3}}, {"a.b": {"c": 4}}, {"a": 5}]
    assert table(decode(documents, [ColumnSpec("a.b.c", "numeric")])) == {"a.b.c": [1, 2, 3, 4, None]}


def test_two_columns_may_share_a_path():
    wanted = [
        ColumnSpec("n", "numeric"),
        ColumnSpec("as label", "categorical", "label"),
        ColumnSpec("as id", "id", "id"),
    ]
    rows = decode([{"n": 2**60 + 1}], wanted, fields={"label": "n", "id": "n"})
    assert table(rows)["n"] == [2.0**60]
    assert table(rows)["as label"] == [str(2**60 + 1)]
    assert rows.columns["as id"].tolist() == identifiers([str(2**60 + 1)]).tolist()


def test_the_likeliest_class_and_its_probability():
    wanted = [SCORE, ColumnSpec("class", "categorical", "prediction")]
    documents = [{"p": [0.2, 0.7, 0.1]}, {"p": {"cat": 0.1, "dog": 0.9}}, {}, {"p": [0.5, "x"]}]
    rows = decode(documents, wanted, fields={"score": "p[max]", "prediction": "p[argmax]"})
    assert table(rows) == {"score": [0.7, 0.9, None, "invalid"], "class": ["1", "dog", "", "\0invalid"]}


def test_the_key_and_headers_are_read_and_written():
    wanted = [ColumnSpec("id", "id", "id"), AMOUNT]
    settings = {"fields": {"id": "$key", "timestamp": "$headers.at"}, "where": {"$headers.model": "fraud"}}
    written = make_encoder(EventSettings(**settings), wanted)({"id": 7, "amount": 1}, START + 5)
    assert (written.key, written.value) == (b"7", b'{"amount":1}')
    rows = decode([written, written._replace(key=None), written._replace(key=b"\xff")], wanted, **settings)
    assert rows.times.tolist() == [START + 5] * 3
    assert rows.sides.tolist() == [Side.WHOLE] * 3
    assert rows.columns["id"][:2].tolist() == [identifiers([7])[0], NO_ID]


def test_lists_side_by_side_give_rows_that_share_the_rest():
    fields = {"timestamp": "ts", "paths": {"amount": "amounts[*]"}, "score": "scores[*]"}
    documents = [
        {"ts": START, "channel": "web", "amounts": [1, 2], "scores": [0.1, 0.2]},
        {"ts": START, "amounts": [1, 2], "scores": [0.1]},
        {"ts": START, "amounts": []},
        {"ts": START + 1, "channel": "pos", "amounts": [3]},
        {"ts": START, "amounts": [0] * 100_001},
    ]
    rows = decode(documents, WANTED, fields=fields)
    assert table(rows) == {"amount": [1, 2, 3], "channel": ["web", "web", "pos"], "score": [0.1, 0.2, None]}
    assert (rows.offsets.tolist(), rows.times.tolist()) == ([0, 0, 3], [START, START, START + 1])
    assert rows.rejections == [(1, "uneven_rows"), (2, "no_rows"), (4, "too_many_rows")]


def test_one_row_without_a_time_rejects_its_whole_message():
    documents = [[{"ts": START}, {"ts": "soon"}], [{"ts": START}]]
    rows = decode(documents, [AMOUNT], fields={"features": "[*]", "timestamp": "[*].ts"})
    assert (rows.offsets.tolist(), rows.rejections) == ([1], [(0, "bad_timestamp")])


def test_another_models_message_is_one_filtered_row_whatever_its_shape():
    documents = [
        {"model": "fraud", "v": 2.0, "ts": START, "rows": [ROW]},
        {"model": "churn", "v": 2, "ts": START + 1, "rows": [ROW, ROW, ROW]},
        {"model": "fraud", "v": 3, "rows": "none"},
        [1, 2],
        b"{",
    ]
    fields = {"timestamp": "ts", "features": "rows[*]"}
    rows = decode(documents, WANTED, fields=fields, where={"model": "fraud", "v": "2"})
    assert rows.sides.tolist() == [Side.WHOLE, *[Side.FILTERED] * 3]
    assert rows.times.tolist() == [START, START + 1, NO_TIME, NO_TIME]
    assert rows.rejections == [(4, "broken_json")]


def test_a_header_disowns_even_what_cannot_be_parsed():
    messages = [Message(b"\xff", headers=[("model", name)]) for name in (b"churn", b"fraud")]
    rows = decode(messages, WANTED, where={"$headers.model": "fraud"})
    assert (rows.sides.tolist(), rows.rejections) == ([Side.FILTERED], [(1, "not_utf8")])


def test_kafkas_timestamp_may_be_absent():
    rows = decode([Message(as_json(ROW), timestamp=-1)], WANTED)
    assert (len(rows), rows.rejections) == (0, [(0, "no_timestamp")])


def test_no_messages_give_empty_columns():
    assert table(decode([], WANTED)) == {"amount": [], "channel": [], "score": []}


@pytest.mark.parametrize("path", ["", "a..b", "a[", "a[-1]", "a[*].b[*]", "p[max].x"])
def test_a_wrong_path_is_refused_in_the_settings(path):
    with pytest.raises(ValidationError, match="is not a path"):
        EventSettings(fields={"score": path})


def test_settings_that_cannot_work_say_why():
    with pytest.raises(InputError, match=r"'channel' is in neither fields\.columns"):
        decode([], WANTED, fields={"columns": ["amount"]})
    with pytest.raises(InputError, match="Only JSON can be sent"):
        make_encoder(EventSettings(format="avro"), WANTED)


def test_what_a_decoder_has_seen_before_changes_no_result():
    wanted = [ColumnSpec("kind", "categorical"), ColumnSpec("x", "numeric")]
    seasoned = Decoder(EventSettings(), wanted)
    usual = [{"kind": "ab"[i % 2], "x": 1.0} for i in range(200)]
    odd = [{"kind": kind, "x": 2.0} for kind in ("c", 'q"\\', 2, 2.0, True, None, [1], {}, "x" * 2000)]
    many = [{"kind": f"new-{i}"} for i in range(400)]
    for items in (
        usual,
        [*usual, odd[0]],
        [*usual, *odd[:2] * 9],
        [*usual, b'{"kind":"d","x":NaN}', *odd],
        many,
        usual,
    ):
        assert table(seasoned.decode(batch(items))) == table(decode(items, wanted))
