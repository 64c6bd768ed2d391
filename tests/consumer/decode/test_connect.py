"""Kafka Connect's envelope. `test_logical_types` compares its types with a file's."""

import pytest

from consumer.config.columns import ColumnSpec
from tests.consumer.decode.messages import CONNECT_DECIMAL, START, connect_envelope, decode, table

AMOUNT = [ColumnSpec("amount", "numeric")]
TIMESTAMP = {"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"}


def amounts(messages, path="payload.amount"):
    return table(decode(messages, AMOUNT, fields={"paths": {"amount": path}}))["amount"]


def test_decimals_in_either_format_among_other_messages():
    values = ["BOI=", "+x4=", "AA==", 12.5, None, "not base64", ""]
    messages = [connect_envelope({"amount": value}, amount=CONNECT_DECIMAL) for value in values]
    rescaled = connect_envelope({"amount": "BOI="}, amount=CONNECT_DECIMAL | {"parameters": {"scale": "-1"}})
    others = [{"payload": {"amount": 1}}, {"schema": None, "payload": {"amount": 2}}, b"{", rescaled]
    assert amounts(others + messages) == [1, 2, 12500, 12.5, -12.5, 0, 12.5, None, "invalid", "invalid"]


@pytest.mark.parametrize(
    ("schema", "value", "path"),
    [
        ({"type": "struct", "fields": [CONNECT_DECIMAL | {"field": "sum"}]}, {"sum": "BOI="}, ".sum"),
        ({"type": "array", "items": CONNECT_DECIMAL}, ["AA==", "BOI="], "[max]"),
        ({"type": "map", "keys": {"type": "string"}, "values": CONNECT_DECIMAL}, {"eur": "BOI="}, ".eur"),
        (
            {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"},
            {"scale": 2, "value": "BOI="},
            "",
        ),
    ],
)
def test_decimals_at_any_depth(schema, value, path):
    assert amounts([connect_envelope({"after": value}, after=schema)], f"payload.after{path}") == [12.5]


def test_a_timestamp_is_the_events_time_and_stays_a_count_in_a_numeric_column():
    message = connect_envelope({"at": START + 1, "amount": 86_400_000}, at=TIMESTAMP, amount=TIMESTAMP)
    rows = decode([message], AMOUNT, fields={"features": "payload", "timestamp": "payload.at"})
    assert (rows.times.tolist(), table(rows)) == ([START + 1], {"amount": [86_400_000]})


@pytest.mark.parametrize("fields", [7, [7], [{"field": "amount"}], [{"type": "array", "items": 7}]])
def test_a_schema_that_is_not_connects_changes_nothing(fields):
    assert amounts([{"schema": {"type": "struct", "fields": fields}, "payload": {"amount": "3"}}]) == [3]
