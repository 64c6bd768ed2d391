"""Reads one file of settings. Its errors name the file and the line, and quote nothing."""

from pathlib import Path
from typing import Any

import yaml

from consumer.errors import InputError


def read_document(path: Path) -> dict[str, Any]:
    try:
        return parse_document(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def parse_document(content: bytes | str, path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text") from None
    except (ValueError, TypeError, LookupError, RecursionError):  # PyYAML lets these out, as for `!!bool x`.
        raise InputError(f"{path} holds a value that cannot be read as YAML") from None
    if not isinstance(document, dict | None):
        raise InputError(f"{path} holds no settings: write them as `key: value`")
    return {str(key): value for key, value in (document or {}).items()}


class _Loader(yaml.SafeLoader):
    """Refuses a key that stands twice, where YAML would silently drop the first: a whole model, perhaps."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if key.value == "values" and isinstance(value, yaml.SequenceNode):
                _keep_as_text(value)
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} stands twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _keep_as_text(categories: yaml.SequenceNode) -> None:
    """YAML would make false of Norway's `NO`, and 8 of the code `010`."""
    for node in categories.value:
        if isinstance(node, yaml.ScalarNode):
            node.tag = yaml.resolver.BaseResolver.DEFAULT_SCALAR_TAG


# A date stays text, so that an impossible one is refused by the key that holds it.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
