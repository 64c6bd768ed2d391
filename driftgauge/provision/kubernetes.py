"""What the Helm chart needs: a ConfigMap for each file that the service reads, and values that name them.

The ConfigMaps stay outside the release. Helm keeps a release in one Secret of 1 MiB, which a dozen
references can fill, and it would delete the old files while old pods still need them.
"""

import base64
import gzip
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from consumer.config.reference_file import read_reference_file
from consumer.config.settings import Settings, load_settings
from consumer.config.spec import ModelSpec
from consumer.config.store_location import REDIS_SCHEMES
from consumer.config.yaml_file import read_document
from consumer.errors import InputError
from driftgauge.provision.rules import rule_file

_CONFIG_MAP_BYTES = 2**20
_MEBIBYTES, _MEBIBYTES_A_MODEL = 320, 3
_PASSWORD_KEY = re.compile(r"(\w+\.)?\w*password")
_PASSWORD_URL = re.compile(r"[\w+]+://([^/@]*:[^@]+@|.*[?&]\w*password=)")
_LABELS = {"app.kubernetes.io/name": "driftgauge", "app.kubernetes.io/component": "file"}


def chart_inputs(config: Path, dashboards: dict[str, str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The list of ConfigMaps, and the chart's values."""
    config = Path(os.path.relpath(config))  # So that a path is absolute only if the settings say so.
    settings = load_settings(config)
    if key := next(_passwords(read_document(config)), None):
        raise InputError(
            f"{config}: {key} holds a password, and a ConfigMap is no place for one: "
            "give it in the chart's `secrets` or `env`"
        )
    contents = _contents(config, settings)
    root = os.path.commonpath([os.path.normpath(file.parent.absolute()) for file in contents])
    maps = {
        Path(os.path.relpath(file, root)).as_posix(): _config_map(file, own) for file, own in contents.items()
    }
    provisioned = {
        "settings": Path(os.path.relpath(config, root)).as_posix(),
        "files": {path: own["metadata"]["name"] for path, own in maps.items()},
        "ruleGroups": rule_file(settings)["groups"],
        "dashboards": {Path(name).stem: text for name, text in dashboards.items()},
    }
    distinct = {own["metadata"]["name"]: own for own in maps.values()}
    values = {"provisioned": provisioned, "resources": _resources(len(settings.models))}
    return {"apiVersion": "v1", "kind": "List", "items": [*distinct.values()]}, values


def _resources(models: int) -> dict[str, Any]:
    """Every replica holds every model. The limit leaves room for wider ones than were measured."""
    request = _MEBIBYTES + _MEBIBYTES_A_MODEL * models
    return {"requests": {"memory": f"{request}Mi"}, "limits": {"memory": f"{max(2 * request, 1024)}Mi"}}


def pod_gaps(config: Path) -> list[str]:
    """What the settings need that these files do not bring into a pod."""
    settings = load_settings(Path(os.path.relpath(config)))
    gaps = [
        f"the pods get no {file}: put it in a Secret, and name it as /etc/driftgauge-secrets/{file.name}"
        for key, file in _named_files(settings)
        if not (file.is_absolute() or key.endswith("ca_file"))
    ]
    gaps += [
        f"the pods get no {file}: name it relative to the settings, or give the chart a volume for it"
        for file in [*settings.files.values(), *(Path(own.reference) for own in settings.models.values())]
        if file.is_absolute()
    ]
    if not settings.store.startswith(REDIS_SCHEMES):
        gaps.append("the pods need Redis: set `store`, or DRIFTGAUGE_STORE in the chart's `env`")
    return gaps


def _contents(config: Path, settings: Settings) -> dict[Path, bytes]:
    authorities = [file for key, file in _named_files(settings) if key.endswith("ca_file")]
    plain = [config, *settings.files.values(), *authorities]
    contents = {file: file.read_bytes() for file in plain if not file.is_absolute()}
    for name, own in settings.models.items():
        if not (file := Path(own.reference)).is_absolute():
            ModelSpec.from_file(name, own)  # One that the pods would refuse is refused now.
            contents[file] = gzip.compress(read_reference_file(file), mtime=0)
    return contents


def _named_files(settings: Settings) -> list[tuple[str, Path]]:
    sections = settings, settings.kafka, settings.schema_registry or ()
    return [(key, value) for section in sections for key, value in section if isinstance(value, Path)]


def _passwords(value: object, key: str = "") -> Iterator[str]:
    """The keys that hold one, alone or in a URL."""
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _passwords(inner, f"{key}.{name}".lstrip("."))
    elif isinstance(value, str) and (_PASSWORD_KEY.fullmatch(key) or _PASSWORD_URL.match(value)):
        yield key


def _config_map(file: Path, content: bytes) -> dict[str, Any]:
    if len(content) > _CONFIG_MAP_BYTES:
        raise InputError(
            f"{file} takes {len(content):,} bytes, and a ConfigMap holds 1 MiB: "
            "give the chart a volume for it, and name it by its absolute path there"
        )
    words = re.findall("[a-z0-9]+", file.stem.lower()[:60])
    name = "-".join(["driftgauge", *words, hashlib.sha256(content).hexdigest()[:12]])
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": dict(_LABELS)},
        "immutable": True,
        "binaryData": {"content": base64.b64encode(content).decode()},
    }
