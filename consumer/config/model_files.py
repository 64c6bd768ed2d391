"""Models that share defaults, and live in a file each. The file's name is the model's.

So even a file that cannot be parsed belongs to a known model, which can go on under its settings in force.
"""

import glob
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from consumer.errors import InputError

_SUFFIX = re.compile(r"(\.model)?\.\w+$")


def with_defaults(defaults: Any, own: Any) -> Any:
    """Maps are merged key by key. Any other value, a list too, takes the default's place."""
    if not (isinstance(defaults, dict) and isinstance(own, dict)):
        return own
    return defaults | {key: with_defaults(defaults.get(key), value) for key, value in own.items()}


def model_patterns(config: Path, document: dict[str, Any]) -> list[str]:
    """What `model_files` stands for, relative to the settings file."""
    asked = os.environ.get("DRIFTGAUGE_MODEL_FILES") or document.get("model_files")
    if asked is None:
        return []
    if not (asked and isinstance(asked, str)):
        raise InputError(f'{config}: model_files: name a folder, or a pattern such as "*.model.yaml"')
    place = Path(asked).expanduser()
    is_folder = not glob.has_magic(asked) and not (config.parent / place).is_file()
    return [str(place / name) for name in ("*.yaml", "*.yml")] if is_folder else [str(place)]


def find_model_files(config: Path, document: dict[str, Any]) -> dict[str, list[Path]]:
    """By model. Unlike pathlib's, these wildcards skip hidden names, such as a ConfigMap's `..data`."""
    patterns = model_patterns(config, document)
    found = {
        name
        for pattern in patterns
        for name in glob.glob(pattern, root_dir=config.parent, recursive=True)  # noqa: PTH207
    }
    files = defaultdict(list)
    for file in (config.parent / name for name in sorted(found)):
        if os.path.realpath(file) != os.path.realpath(config) and not file.is_dir():
            files[model_of(file)].append(file)
    return dict(files)


def model_of(file: Path) -> str:
    return re.sub(r"^\W|[^\w.-]", "_", _SUFFIX.sub("", file.name))[:100] or "_"


def new_model_file(config: Path, document: dict[str, Any], model: str) -> Path | None:
    """Where a new model's file would be found. None if there are no files, or the pattern leaves it open."""
    for pattern in model_patterns(config, document):
        folder, name = os.path.split(pattern.replace("**/", ""))
        file = config.parent / folder / name.replace("*", model)
        if not glob.has_magic(folder + file.name) and model_of(file) == model and file != config:
            return file
    return None
