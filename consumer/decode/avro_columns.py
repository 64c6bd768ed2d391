"""Reads Avro messages field by field, all at once, to the values that fastavro gives for each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from consumer.config.paths import Selector
from consumer.decode.column_reading import ColumnReader
from consumer.decode.cursor import FieldCursor, FieldValues, boxed, lists_by_row
from consumer.decode.picking import Branch, Picker
from sketches.columns import Indices, Integers

CONVERSION = "driftgauge"
"""Our one logical type, and the key of its conversion. With fastavro's own, one odd value fails a message."""
RECORDS = ("record", "error")

_FLOATS = {"float": "<f4", "double": "<f8"}
_WHOLE = Branch(targets=[()])


class AvroColumns(ColumnReader):
    """Makes values only of what the picker's branches want. None for a branch means: step over it."""

    FEWEST = 50

    def __init__(self, schema: Any, named: dict[str, Any], picker: Picker) -> None:
        super().__init__(picker)
        self._schema, self._named = schema, named

    def columns(self, cursor: FieldCursor) -> FieldValues | dict[str, FieldValues]:
        root, schema = self.picker.root, self._resolved(self._schema)
        try:
            if isinstance(schema, dict) and schema["type"] in RECORDS and not _is_whole(schema, root):
                return self._fields(cursor, schema, root)
            return self._read(cursor, schema, root)  # type: ignore[no-any-return]
        except (LookupError, RecursionError, TypeError):  # A schema that is very deep, or not quite valid.
            cursor.give_up(np.arange(len(cursor)))
            return {}

    def _resolved(self, schema: Any) -> Any:
        return self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema

    def _read(self, cursor: FieldCursor, schema: Any, branch: Branch | None) -> Any:
        schema = self._resolved(schema)
        if isinstance(schema, list):
            return self._union(cursor, schema, branch)
        values = self._plain(cursor, schema, branch)
        if branch and (convert := schema.get(CONVERSION)):
            return boxed(list(map(convert, values.tolist())))
        return values

    def _plain(self, cursor: FieldCursor, schema: dict[str, Any], branch: Branch | None) -> Any:
        match kind := schema["type"]:
            case "float" | "double":
                return cursor.fixed(_FLOATS[kind])
            case "int" | "long":
                return cursor.zigzags()
            case "boolean":
                return cursor.fixed("u1") != 0
            case "null":
                return np.empty(len(cursor), object)
            case "enum":
                indexes = cursor.below(cursor.zigzags(), len(schema["symbols"]))
                return boxed([*schema["symbols"], None]).take(indexes)
            case "string" | "bytes" | "fixed":
                sizes = np.full(len(cursor), schema["size"]) if kind == "fixed" else cursor.zigzags()
                return _bytes(cursor, sizes, kind, branch)
            case "array":
                return self._array(cursor, self._resolved(schema["items"]), branch)
            case "map":
                return self._map(cursor, schema["values"], branch)
        columns = self._fields(cursor, schema, _WHOLE if branch and _is_whole(schema, branch) else branch)
        if not branch:
            return None
        rows = list(zip(*(own.tolist() for own in columns.values()), strict=True))
        return _dicts(repeat(tuple(columns)), rows or [()] * len(cursor))

    def _fields(
        self, cursor: FieldCursor, schema: dict[str, Any], branch: Branch | None
    ) -> dict[str, FieldValues]:
        columns = {}
        for field in schema["fields"]:
            own = branch if branch is _WHOLE else branch and branch.children.get(field["name"])
            values = self._read(cursor, field["type"], own)
            if own:
                columns[field["name"]] = values
        return columns

    def _union(self, cursor: FieldCursor, options: list[Any], branch: Branch | None) -> Any:
        indexes = cursor.zigzags()
        if (indexes == indexes[0]).all() and 0 <= indexes[0] < len(options):
            return self._read(cursor, options[indexes[0]], branch)
        indexes, values = cursor.below(indexes, len(options)), np.empty(len(cursor), object)
        for index in np.flatnonzero(np.bincount(indexes)[: len(options)]).tolist():
            with cursor.among(rows := np.flatnonzero(indexes == index)) as some:
                own = self._read(some, options[index], branch)
            if branch:
                values[rows] = own
        return values

    def _array(self, cursor: FieldCursor, items: Any, branch: Branch | None) -> Any:
        if branch:
            is_rows = not branch.targets and branch.children.keys() == {Selector.EACH}
            branch = branch.children[Selector.EACH] if is_rows else _WHOLE
        kind = _FLOATS.get(items["type"]) if isinstance(items, dict) else None
        pieces: list[tuple[Indices, FieldValues]] = []
        for rows, some, counts in _blocks(cursor):
            if kind:
                width = np.dtype(kind).itemsize
                sizes = some.fitting(counts * width)
                if branch:
                    pieces.append((rows.repeat(sizes // width), some.runs(kind, sizes)))
                else:
                    some.within(sizes)
            else:
                pieces += [(rows[own], self._read(one, items, branch)) for own, one in _items(some, counts)]
        return branch and boxed(lists_by_row(len(cursor), pieces))

    def _map(self, cursor: FieldCursor, items: Any, branch: Branch | None) -> Any:
        branch = branch and _WHOLE
        keys: list[tuple[Indices, FieldValues]] = []
        values: list[tuple[Indices, FieldValues]] = []
        for rows, some, counts in _blocks(cursor):
            for own, one in _items(some, counts):
                keys.append((rows[own], self._read(one, "string", branch)))
                values.append((rows[own], self._read(one, items, branch)))
        return branch and _dicts(lists_by_row(len(cursor), keys), lists_by_row(len(cursor), values))


def _is_whole(record: dict[str, Any], branch: Branch) -> bool:
    """As for a sparse vector, or the greatest of a record's probabilities."""
    return bool(branch.targets) or len(branch.keys()) < len(branch.children) or CONVERSION in record


def _dicts(keys: Iterable[Sequence[str]], values: Iterable[Sequence[object]]) -> FieldValues:
    return boxed(list(map(dict, map(zip, keys, values))))


def _bytes(cursor: FieldCursor, sizes: Integers, kind: str, branch: Branch | None) -> Any:
    sizes = cursor.fitting(sizes)
    if not branch:
        return cursor.within(sizes)
    return cursor.texts(sizes) if kind == "string" else cursor.blobs(sizes)


def _blocks(cursor: FieldCursor) -> Iterator[tuple[Indices, FieldCursor, Integers]]:
    """For the first block of each list, the second and so on: who has one, where, and of how many items."""
    rows = np.arange(len(cursor))
    while cursor.worth_a_pass(rows):
        with cursor.among(rows) as some:
            counts = some.zigzags()
            if len(sized := np.flatnonzero(counts < 0)):
                with some.among(sized) as headers:
                    headers.zigzags()  # The block's bytes, which fastavro does not check.
            counts = some.fitting(np.abs(counts))
            if counts.any():
                yield rows, some, counts
        rows = rows[counts > 0]


def _items(cursor: FieldCursor, counts: Integers) -> Iterator[tuple[Indices, FieldCursor]]:
    """For the first item of each block, the second and so on: who has one, and where."""
    for done in range(counts.max()):
        if not cursor.worth_a_pass(rows := np.flatnonzero(counts > done)):
            return
        with cursor.among(rows) as some:
            yield rows, some
