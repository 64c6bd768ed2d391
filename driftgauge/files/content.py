"""A data file's bytes, out of their wrapping, for as many passes as a command needs."""

import codecs
import hashlib
import io
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from consumer.errors import InputError

_ZIP = b"PK\x03\x04"
_CODECS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd", rb"\x04\x22M\x18": "lz4"}


def by_signature(start: bytes, signatures: dict[bytes, str]) -> str | None:
    return next((name for signature, name in signatures.items() if re.match(signature, start)), None)


class Content:
    def __init__(self, path: Path, encoding: str) -> None:
        self.name = str(path)
        self.path = path
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)  # Refuses codecs that are not for text, too.
            self.encoding = codecs.lookup(encoding).name
        except LookupError:
            raise InputError(f"there is no encoding {encoding!r}: try cp1252, latin-1 or utf-16") from None
        self._codec = "brotli" if path.suffix == ".br" else None  # It has no signature.
        if not path.is_file():  # A pipe can be read only once.
            with path.open("rb") as pipe:
                self._copy(pipe)
        if self.start(4) == _ZIP:
            self._unzip()
        self._codec = self._codec or by_signature(self.start(8), _CODECS)

    def start(self, size: int) -> bytes:
        with self.stream() as stream:
            return bytes(stream.read(size))

    @contextmanager
    def stream(self) -> Iterator[Any]:
        """A pyarrow stream. Faults of the file that show while it is read become errors for the user."""
        try:
            self._file = pa.OSFile(bytes(self.path))
            yield pa.input_stream(self._file, self._codec)
        except (ValueError, OSError, OverflowError, pa.ArrowException) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(
                    f"{self.name} is not {self.encoding.upper()} text: save it as UTF-8, "
                    "or name its encoding, as in --encoding cp1252"
                ) from None
            cause = str(error).partition("\n")[0][:200]
            if "straddl" in cause:
                cause = "a row is longer than the limit of 1 MB, or a quote is never closed"
            raise InputError(f"{self.name} cannot be read: {cause}") from None

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        with self.stream() as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig")

    @property
    def done(self) -> float:
        """How far the latest stream has come."""
        return 1.0 if self._file.closed else float(self._file.tell() / max(self._file.size(), 1))

    def sha256(self) -> str:
        with (Path(self.name) if Path(self.name).is_file() else self.path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def make_seekable(self) -> None:
        if self._codec:
            with self.stream() as stream:
                self._copy(stream)

    def make_utf8(self) -> None:
        """Here and not while parsing, where Arrow's own threads would call Python's codec."""
        if self.encoding != "utf-8":
            with self.stream() as stream:
                self._copy(pa.transcoding_input_stream(stream, self.encoding, "utf-8"))
            self.encoding = "utf-8"

    def _copy(self, source: IO[bytes]) -> None:
        copy = tempfile.NamedTemporaryFile(prefix="driftgauge-")  # noqa: SIM115 (lives as long as this object)
        shutil.copyfileobj(source, copy)
        copy.flush()
        self._temporary, self.path, self._codec = copy, Path(copy.name), None

    def _unzip(self) -> None:
        try:
            with zipfile.ZipFile(self.path) as archive:
                names = [name for name in archive.namelist() if not name.endswith("/")]
                if {"[Content_Types].xml", "mimetype"} & set(names):
                    raise InputError(f"{self.name} is a workbook (xlsx or ods): save its sheet as CSV")
                names = [name for name in names if not name.startswith("__MACOSX/")]
                if len(names) != 1:
                    raise InputError(f"{self.name} holds {len(names)} files: unpack it and name the folder")
                with archive.open(names[0]) as member:
                    self._copy(member)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError, ValueError) as error:
            raise InputError(f"{self.name} cannot be unpacked: {error}") from None
