"""Reference files."""

import gzip
import json
import zlib
from pathlib import Path
from weakref import WeakValueDictionary

from consumer.errors import InputError
from sketches.reference import Reference

_IN_USE = WeakValueDictionary[str, Reference]()


def shared(reference: Reference, reference_id: str) -> Reference:
    """An id is a hash of the content, so one object serves for a file and for its copy in the store."""
    return _IN_USE.setdefault(reference_id, reference)


def read_reference_file(path: Path) -> bytes:
    """It may be gzipped, whatever its name, as it is in a ConfigMap."""
    content = path.read_bytes()
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def load_reference(path: Path) -> Reference:
    try:
        return Reference.from_document(json.loads(read_reference_file(path)))
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the reference {path} cannot be used: {error}") from None
    except OSError as error:
        raise InputError(f"the reference {path} cannot be read: {error.strerror}") from None


def save_reference(reference: Reference, path: Path) -> None:
    """A reader sees the old file or the new one, never a part."""
    document = {"id": reference.id} | reference.to_document()
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    draft.replace(path)
