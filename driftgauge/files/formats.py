"""Which reader a path needs. A folder or a pattern is its files, one after the other."""

import glob
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from consumer.errors import InputError
from driftgauge.files.columnar import Columnar
from driftgauge.files.content import Content, by_signature
from driftgauge.files.delimited import Delimited
from driftgauge.files.json_lines import JsonLines
from driftgauge.files.source import BrokenLines, CellBatch, NoRowsError

_COLUMNAR = {
    rb"PAR[1E]": "parquet",
    rb"ARROW1": "ipc",
    rb"\xff{4}": "stream",
    rb"ORC[\0-\x08\n-\x1f\x7f-\xff]": "orc",
}
_FOREIGN = {
    rb"(?i)(\s|%.*\n)*@relation\s": "ARFF",
    rb"\xd0\xcf\x11\xe0": "a workbook (xls)",
    rb"\xfd7zXZ": "compressed by xz",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": "an archive (7z, rar or tar)",
    rb"Obj\x01": "Avro",
    rb"FEA1": "Feather of version 1",
    rb"\x89HDF": "HDF5",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"SQLite format 3\0": "an SQLite database",
    rb"RD[XA]\d\n|X\n\0\0|<stata_dta>|\$FL[23]@|\0{12}\xc2\xea": "saved by R, Stata, SPSS or SAS",
}
_JSON_START = re.compile(r"\s*(?:(?://|```)[^\r\n]*\s*)*(?:\[\s*)?(?:\{\s*[\"}]|null\s)")
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


def open_file(path: Path, encoding: str) -> Columnar | Delimited | JsonLines:
    content = Content(path, encoding)
    start, suffixes = content.start(1 << 16), {suffix.lower() for suffix in path.suffixes[-2:]}
    if (kind := by_signature(start, _COLUMNAR)) and b"\0" in start:  # A header may begin with PAR1 too.
        return Columnar(content, kind)
    if foreign := by_signature(start, _FOREIGN):
        raise InputError(f"{path} is {foreign}, which is not read: save its table as Parquet or CSV")
    if path.suffix.lower() in (".parquet", ".feather", ".orc") and start:
        raise InputError(f"{path} is named like a {path.suffix[1:].title()} file, but is none")
    content.make_utf8()
    text = content.start(4096).decode("utf-8-sig", "replace")
    is_json = _JSON_START.match(text) or (suffixes & _JSON_SUFFIXES and ".csv" not in suffixes)
    return JsonLines(content) if is_json else Delimited(content)


def is_many_files(path: Path) -> bool:
    return path.is_dir() or (not path.exists() and glob.has_magic(str(path)))


class Folder:
    """A folder `country=DE` on the way to a file gives its rows that column."""

    def __init__(self, path: Path, encoding: str) -> None:
        from pyarrow import dataset  # Slow to import.

        paths = []
        for root in [str(path)] if path.is_dir() else sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
            if Path(root, "_delta_log").exists() or Path(root, ".hoodie").exists():
                raise InputError(
                    f"{root} is a Delta or Hudi table, whose files hold deleted rows too: export it"
                )
            if root == str(path) or not Path(root).name.startswith("_"):
                paths += dataset.dataset(
                    str(Path(root).absolute()), pa.schema([]), "ipc"
                ).files  # Only lists.
        self.parts: list[Columnar | Delimited | JsonLines] = []
        self._keys: list[dict[str, str | None]] = []
        for file in sorted(set(paths)):
            folders = Path(file).parts[len(path.absolute().parts) if path.is_dir() else 0 : -1]
            keys = [folder for folder in folders if "=" in folder[1:]]
            hive = dataset.HivePartitioning(pa.schema({key.split("=")[0]: pa.string() for key in keys}))
            with suppress(NoRowsError):
                self.parts.append(open_file(Path(file), encoding))
                self._keys.append(dataset.get_partition_keys(hive.parse("/".join([*keys, ""]))))
        if not self.parts:
            raise InputError(f"{path}: there is no file with rows")
        self.has_fixed_columns, self.has_nulls = False, all(part.has_nulls for part in self.parts)
        self.broken = BrokenLines()
        self.notes: list[str] = []

    def batches(self, names: Collection[str] | None) -> Iterator[CellBatch]:
        broken = BrokenLines()
        for position, (part, keys) in enumerate(zip(self.parts, self._keys, strict=True)):
            for rows, columns, done in part.batches(names):
                own = {
                    key: pa.repeat(pa.scalar(keys[key], pa.string()), rows) for key in keys.keys() - columns
                }
                yield CellBatch(
                    rows, columns | dict(sorted(own.items())), (position + done) / len(self.parts)
                )
            broken.add(part.broken.first, part.broken.count)
            self.notes += part.notes
        self.broken = broken
