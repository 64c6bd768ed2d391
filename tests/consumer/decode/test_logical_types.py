"""Logical types give the values that the same data has in a file."""

import json
import struct
from base64 import b64encode
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import Schema
from pyarrow import csv, parquet

from consumer.config.columns import ColumnSpec, input_columns
from consumer.config.events import EventSettings
from consumer.config.reference_file import load_reference
from driftgauge import build_reference
from driftgauge.files.rows import DatasetRows, open_dataset
from sketches.columns import INVALID
from tests.consumer.decode.messages import CONNECT_DECIMAL, START, connect_envelope, decode, table
from tests.consumer.decode.registry import avro_schema

ROWS = range(120)
EVENTS = [
    {
        "amount": Decimal(row * 37 - 900).scaleb(-2),
        "opened": time(row % 24, row % 60, 7, 250_000),
        "waited": timedelta(days=row % 3, milliseconds=1500 * row),
        "cohort": date(1969 + row % 3, 3, 1),
        "shop": UUID(int=0xABC << row % 3),
        "at": datetime.fromtimestamp(START // 1000 + row, UTC),
    }
    for row in ROWS
]
CATEGORIES = [ColumnSpec("cohort", "categorical"), ColumnSpec("shop", "categorical")]


def logical(base, name, **more):
    return {"type": base, "logicalType": name, **more}


def fixed(size, name, **more):
    return logical("fixed", name, size=size, **more) | {"name": name.title()}


def as_avro(registry, unit):
    """In the finer unit, decimals and UUIDs are also of a fixed size."""
    is_fine = unit == "micros"
    money = {"precision": 9, "scale": 2}
    schema = avro_schema(
        amount=fixed(4, "decimal", **money) if is_fine else ["null", logical("bytes", "decimal", **money)],
        opened=logical("long" if is_fine else "int", f"time-{unit}"),
        waited=fixed(12, "duration"),
        cohort=logical("int", "date"),
        shop=fixed(16, "uuid") if is_fine else logical("string", "uuid"),
        at=logical("long", f"timestamp-{unit}"),
    )
    events = []
    for event in EVENTS:
        waited, shop = event["waited"], event["shop"]
        packed = struct.pack("<3I", 0, waited.days, waited % timedelta(1) // timedelta(milliseconds=1))
        events.append(event | {"waited": packed, "shop": shop.bytes if is_fine else str(shop).upper()})
    return registry.avro(schema, events), {"format": "avro", "fields": {"timestamp": "at"}}


def as_connect(*_):
    names = {
        name: f"org.apache.kafka.connect.data.{kind}"
        for name, kind in (("opened", "Time"), ("cohort", "Date"), ("at", "Timestamp"))
    }
    schemas = {
        field: {"type": "int64", "name": name}
        for field, name in (names | {"waited": "io.debezium.time.MicroDuration"}).items()
    }
    payloads = (
        {
            "amount": b64encode(int(event["amount"] * 100).to_bytes(2, signed=True)).decode(),
            "opened": pa.scalar(event["opened"], pa.time32("ms")).value,
            "waited": pa.scalar(event["waited"], pa.duration("us")).value,
            "cohort": pa.scalar(event["cohort"]).value,
            "shop": str(event["shop"]),
            "at": pa.scalar(event["at"], pa.timestamp("ms", "UTC")).value,
        }
        for event in EVENTS
    )
    messages = [connect_envelope(payload, amount=CONNECT_DECIMAL, **schemas) for payload in payloads]
    return messages, {"fields": {"timestamp": "payload.at", "features": "payload"}}


@pytest.fixture(scope="module", params=["parquet", "csv"])
def in_a_file(request, tmp_path_factory):
    """The columns of a reference that is built from the file, and the file's rows."""
    path = tmp_path_factory.mktemp("logical") / f"data.{request.param}"
    if request.param == "parquet":
        parquet.write_table(pa.Table.from_pylist(EVENTS), path)
    else:
        csv.write_csv(pa.Table.from_pylist([{k: str(v) for k, v in event.items()} for event in EVENTS]), path)
    build_reference(path, timestamp="at", categorical=["cohort", "shop"]).save(path.with_suffix(".json"))
    wanted = input_columns(load_reference(path.with_suffix(".json")))
    (rows,) = DatasetRows(
        open_dataset(path), EventSettings(fields={"timestamp": "at"}), wanted
    ).in_file_order()
    return wanted, rows


@pytest.mark.parametrize(("write", "unit"), [(as_avro, "millis"), (as_avro, "micros"), (as_connect, None)])
def test_messages_agree_with_a_file(registry, in_a_file, write, unit):
    (wanted, expected), (messages, settings) = in_a_file, write(registry, unit)
    rows = decode(messages, wanted, registry.settings, **settings)
    assert (table(rows), rows.times.tolist()) == (table(expected), expected.times.tolist())
    assert {name: values[1] for name, values in table(rows).items()} == {
        "amount": -8.63,
        "opened": 3667.25,
        "waited": 86_401.5,
        "cohort": "1970-03-01",
        "shop": "00000000-0000-0000-0000-000000001578",
    }


def read_as(registry, kind, written, value, wanted):
    """A value of the type `written`, under a schema that calls it `kind`, beside an amount of 1."""
    (message,) = registry.avro(avro_schema(odd=written, amount="int"), [{"odd": value, "amount": 1}])
    schema = Schema(json.dumps(avro_schema(odd=kind, amount="int")), "AVRO")
    prefix = b"\0" + registry.client().register_schema("odd", schema).to_bytes(4)
    columns = [ColumnSpec(name, "categorical") for name in wanted]
    return table(decode([prefix + message.value[5:]], columns, registry.settings, format="avro"))


@pytest.mark.parametrize(
    ("kind", "written", "value", "expected"),
    [
        (logical("string", "uuid"), "string", "guest", "guest"),
        (logical("int", "date"), "int", 2**31 - 1, INVALID),
        (logical("int", "time-millis"), "int", -1, INVALID),
        (logical("long", "timestamp-micros"), "long", 2**62, INVALID),
        (logical("bytes", "decimal", precision=2, scale=1), "bytes", b"\x30\x39", "1234.5"),
        (logical("bytes", "decimal", precision=2), "bytes", b"", INVALID),
        (logical("bytes", "big-decimal"), "bytes", b"\4\x04\xe2\4", "12.5"),
        (logical("bytes", "big-decimal"), "bytes", b"\4", INVALID),
        (logical("string", "date"), "string", "2026-03-01", "2026-03-01"),
        ({"type": "int", "connect.name": "io.debezium.time.Date"}, "int", 1, "1970-01-02"),
        (logical("int", "decimal", precision=2), "int", 7, "7"),
        (logical("int", "unheard-of"), "int", 7, "7"),
        ("string", "bytes", b"Z\xfcrich", "Z\ufffdrich"),
    ],
)
def test_an_odd_value_spoils_only_its_own_column(registry, kind, written, value, expected):
    assert read_as(registry, kind, written, value, ["amount"]) == {"amount": ["1"]}
    assert read_as(registry, kind, written, value, ["odd", "amount"]) == {"odd": [expected], "amount": ["1"]}
