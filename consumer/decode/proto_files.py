"""From the files of a Protobuf schema, each a descriptor or `.proto` text, to a pool of their types."""

import re
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from consumer.decode.registry import SchemaFile

_OWN_FILE = "_schema_.proto"
_BUILT_IN = {"google": "google", "confluent": "confluent_kafka.schema_registry.confluent"}
"""Folders that a schema may import from without a reference, and the packages that hold them."""
_BUILT_IN_NAME = re.compile(r"\b(google|confluent)((?:/\w+)+)\.proto\b")
_META = "confluent/meta.proto"
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
_COMPILE_SECONDS = 20

_Files = dict[str, FileDescriptorProto]


@lru_cache(32)
def load_files(sources: tuple[SchemaFile, ...]) -> tuple[DescriptorPool, FileDescriptorProto]:
    """The pool, and the schema's own file."""
    files: _Files = {}
    texts: dict[str, str] = {}
    for source in sources:
        name = source.name or _OWN_FILE
        if source.descriptor:
            files[name] = FileDescriptorProto.FromString(source.descriptor)
            files[name].name = name
        else:
            texts[name] = _for_protoc(source.text)
    imports = [name for file in files.values() for name in file.dependency]
    imports += [match[0] for text in texts.values() for match in _BUILT_IN_NAME.finditer(text)]
    for name in imports:
        if name not in files and name not in texts and (file := _built_in(name)):
            files[name] = file
            imports += file.dependency
    if texts:
        files |= _compiled(texts, files.values())
    pool = DescriptorPool()
    _add(pool, _OWN_FILE, dict(files))
    return pool, files[_OWN_FILE]


def _for_protoc(text: str) -> str:
    """Registries print two things that their own parsers take, and protoc does not."""
    if re.search(r"\(\.?confluent\.\w+_meta\)", text) and _META not in text:
        text += f'\nimport "{_META}";'
    return _MAP_ENTRY.sub("", text)


def _built_in(name: str) -> FileDescriptorProto | None:
    if match := _BUILT_IN_NAME.fullmatch(name):
        with suppress(ImportError):
            module = import_module(f"{_BUILT_IN[match[1]]}{match[2].replace('/', '.')}_pb2")
            file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
            file.name = name
            return file
    return None


def _compiled(texts: dict[str, str], known: Iterable[FileDescriptorProto]) -> _Files:
    """In a process of its own, since protoc reports on standard error, and may abort on a wild file."""
    if unfit := [name for name in texts if not re.fullmatch(r"\w[^=:;\n]*", name)]:
        raise ValueError(f"{unfit[0]!r} is not a file's name")
    with TemporaryDirectory() as folder:
        Path(folder, "known").write_bytes(FileDescriptorSet(file=known).SerializeToString())
        arguments = ["--descriptor_set_in=known", "--descriptor_set_out=compiled", *texts]
        for number, (name, text) in enumerate(texts.items()):
            Path(folder, str(number)).write_text(text, "utf-8")
            arguments.append(f"--proto_path={name}={number}")
        protoc = [sys.executable, "-m", "grpc_tools.protoc", *arguments]
        done = subprocess.run(protoc, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS, check=False)
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines()
            cause = next((line for line in lines if "warning" not in line.lower()), "protoc failed")
            raise ValueError(re.sub(r"^\d+(?=:)", lambda number: list(texts)[int(number[0])], cause))
        compiled = FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes())
    return {file.name: file for file in compiled.file}


def _add(pool: DescriptorPool, name: str, pending: _Files) -> None:
    """After its imports. The pool names any that are absent."""
    if file := pending.pop(name, None):
        for imported in file.dependency:
            _add(pool, imported, pending)
        for message in file.message_type:
            _mark_maps(message)
        pool.Add(file)


def _mark_maps(message: DescriptorProto) -> None:
    """Registries print a map as the list of entries that it is on the wire, and some lose its mark."""
    lists = (field for field in message.field if field.label == field.LABEL_REPEATED)
    entries = {field.type_name.rpartition(".")[2].lower(): field.name for field in lists}
    for nested in message.nested_type:
        _mark_maps(nested)
        holder = entries.get(nested.name.lower(), "")
        is_pair = [(field.name, field.number) for field in nested.field] == [("key", 1), ("value", 2)]
        if is_pair and nested.name.lower() == f"{holder.replace('_', '').lower()}entry":
            nested.options.map_entry = True
