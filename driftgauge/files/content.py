"""A data file's bytes, out of their wrapping, for as many passes as a command needs."""

import codecs
import io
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

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"


class Content:
    def __init__(self, path: Path, encoding: str) -> None:
        self.name = str(path)
        self.path = path
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)  # Refuses codecs that are not for text, too.
            self.encoding = codecs.lookup(encoding).name
        except LookupError:
            raise InputError(f"there is no encoding {encoding!r}: try cp1252, latin-1 or utf-16") from None
        if not path.is_file():  # A pipe can be read only once.
            with path.open("rb") as pipe:
                self._copy(pipe)
        if self._magic().startswith(_ZIP):
            self._unzip()

    def start(self, size: int) -> bytes:
        with self.stream() as stream:
            return bytes(stream.read(size))

    @contextmanager
    def stream(self) -> Iterator[Any]:
        """A pyarrow stream. Faults of the file that show while it is read become errors for the user."""
        compression = "gzip" if self._magic().startswith(_GZIP) else None
        self._file = pa.OSFile(bytes(self.path))
        try:
            yield pa.input_stream(self._file, compression)
        except (UnicodeError, OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(
                    f"{self.name} is not {self.encoding.upper()} text: save it as UTF-8, "
                    "or name its encoding, as in --encoding cp1252"
                ) from None
            cause = str(error).splitlines()[0][:200]
            if "straddl" in cause:
                cause = "a row is longer than the limit of 1 MB, or a quote is never closed"
            raise InputError(f"{self.name} cannot be read: {cause}") from None

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self.stream() as stream:
            yield io.TextIOWrapper(stream, encoding)

    @property
    def done(self) -> float:
        """How far the latest stream has come."""
        return 1.0 if self._file.closed else float(self._file.tell() / max(self._file.size(), 1))

    def make_seekable(self) -> None:
        if self._magic().startswith(_GZIP):
            with self.stream() as stream:
                self._copy(stream)

    def _magic(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(4)

    def _copy(self, source: IO[bytes]) -> None:
        copy = tempfile.NamedTemporaryFile(prefix="driftgauge-")  # noqa: SIM115 (lives as long as this object)
        shutil.copyfileobj(source, copy)
        copy.flush()
        self._temporary, self.path = copy, Path(copy.name)

    def _unzip(self) -> None:
        try:
            with zipfile.ZipFile(self.path) as archive:
                names = [name for name in archive.namelist() if not name.endswith("/")]
                if "[Content_Types].xml" in names:
                    raise InputError(f"{self.name} is a workbook: save its sheet as CSV")
                names = [name for name in names if not name.startswith("__MACOSX/")]
                if len(names) != 1:
                    raise InputError(f"{self.name} holds {len(names)} files: unpack it and name one of them")
                with archive.open(names[0]) as member:
                    self._copy(member)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise InputError(f"{self.name} cannot be unpacked: {error}") from None
