"""A path goes on into a string that holds JSON."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.config.columns import ColumnSpec
from consumer.config.events import EventSettings
from consumer.decode.decoders import Decoder
from tests.consumer.decode.messages import batch, cloud_event, decode, table, tensor
from tests.consumer.decode.registry import avro_schema, protobuf_class_for

WANTED = [ColumnSpec("amount", "numeric"), ColumnSpec("channel", "categorical")]
EVENT = {"amount": 12.5, "channel": "web"}
TEXT = json.dumps(EVENT)
EXPECTED = {"amount": [12.5], "channel": ["web"]}


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ({"capture": {"data": TEXT}}, {"features": "capture.data"}),
        ({"capture": json.dumps({"data": TEXT})}, {"features": "capture.data"}),
        ({"rows": [TEXT]}, {"features": "rows[*]"}),
        ({"rows": f"\n [{TEXT}]"}, {"features": "rows[*]"}),
        ({"x": '[12.5, "web"]'}, {"features": "x", "columns": ["amount", "channel"]}),
        ({"p": '{"pos": 1, "web": 12.5}'}, {"paths": {"amount": "p[max]", "channel": "p[argmax]"}}),
        (TEXT, {}),
    ],
)
def test_in_json(message, fields):
    assert table(decode([message], WANTED, fields=fields)) == EXPECTED


def test_in_the_other_formats(registry):
    kind = protobuf_class_for([ColumnSpec("data", "categorical")])
    for name, messages in [
        ("avro", registry.avro(avro_schema(data="string"), [{"data": TEXT}])),
        ("avro", registry.avro(avro_schema(data="bytes"), [{"data": TEXT.encode()}])),
        ("protobuf", registry.protobuf([kind(data=TEXT)])),
        ("kserve", [cloud_event("request", {"inputs": [tensor("data", [TEXT])]})]),
    ]:
        rows = decode(messages, WANTED, registry.settings, format=name, fields={"features": "data"})
        assert table(rows) == EXPECTED


def test_a_bad_string_spoils_only_what_lies_in_it():
    texts = ['{"amount": NaN}', '{"amount": Infinity}', '{"amount": 1', "plain", "[" * 5000, TEXT]
    messages = [{"data": text, "channel": "pos"} for text in texts]
    rows = decode(messages, WANTED, fields={"paths": {"amount": "data.amount"}})
    assert table(rows) == {"amount": [None, "invalid", None, None, None, 12.5], "channel": ["pos"] * 6}


def test_a_string_that_no_path_enters_stays_text():
    assert table(decode([{"channel": '{"a": 1}'}], WANTED))["channel"] == ['{"a": 1}']


def test_a_new_category_is_read_after_the_parser_has_learnt_the_usual_ones():
    decoder = Decoder(EventSettings(fields={"features": "data"}), WANTED)
    decoder.decode(batch([{"data": TEXT}] * 100))
    assert table(decoder.decode(batch([{"data": '{"channel": "new"}'}])))["channel"] == ["new"]


documents = st.recursive(
    st.none() | st.integers(0, 3) | st.just("web"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.lists(documents, min_size=1, max_size=4), st.sampled_from(["x.a", "x[0].b", "x.a[1]", "x[*].a"]))
def test_it_reads_as_it_would_outside_the_string(values, path):
    fields = {"paths": {"amount": path, "channel": path}}
    inline = decode([{"x": value} for value in values], WANTED, fields=fields)
    quoted = decode([{"x": json.dumps(value)} for value in values], WANTED, fields=fields)
    assert (table(quoted), quoted.rejections) == (table(inline), inline.rejections)
