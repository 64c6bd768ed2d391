"""Ways to spoil a typical event. Each takes the event and the name of one of its columns."""

from codecs import BOM_UTF8

from tests.consumer.decode.messages import as_json


def _value(raw):
    return lambda event, name: as_json(event | {name: "@"}).replace(b'"@"', raw)


DIRT = {
    "bare NaN": _value(b"NaN"),
    "bare Infinity": _value(b"-Infinity"),
    "NaN in a string too": lambda event, name: _value(b"NaN")(event | {"id": "baNaNa"}, name),
    "text for a number": _value(b'"n/a"'),
    "object for a value": _value(b'{"a":1}'),
    "big integer": _value(b"9" * 30),
    "huge integer": _value(b"9" * 400),
    "huge exponent": _value(b"1e999"),
    "deep value": _value(b'{"a":' * 500 + b"1" + b"}" * 500),
    "numbers as strings": lambda event, _: as_json({key: str(value) for key, value in event.items()}),
    "absent keys": lambda event, _: as_json({"ts": event["ts"]}),
    "extra keys": lambda event, _: as_json({"a": 1, "b": [2], "c": {"d": 3}} | event),
    "no timestamp": lambda event, _: as_json(event | {"ts": None}),
    "bad timestamp": lambda event, name: as_json(event | {"ts": name}),
    "byte order mark": lambda event, _: BOM_UTF8 + as_json(event),
    "Latin-1": _value(b'"caf\xe9"'),
    "UTF-16": lambda event, _: as_json(event).decode().encode("utf-16"),
    "cut short": lambda event, _: as_json(event)[:-9],
    "two objects": lambda event, _: as_json(event) * 2,
    "array": lambda event, _: as_json([event]),
    "null": lambda *_: b"null",
    "tombstone": lambda *_: None,
    "only brackets": lambda *_: b"[" * 2000 + b"]" * 2000,
}
