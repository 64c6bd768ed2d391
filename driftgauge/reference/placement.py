"""Where `init` puts a model: in new settings, beside the models that exist, or in a file of its own."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.model_files import new_model_file
from consumer.config.reference_file import save_reference
from consumer.config.settings import settings_from
from consumer.config.spec import ModelSpec
from consumer.config.yaml_file import parse_document, read_document
from consumer.errors import InputError
from consumer.text import listed
from driftgauge.reference.settings_edit import with_model
from driftgauge.yaml_template import inline, render

_COMMENT_COLUMN = 34


class Placement:
    def __init__(self, config: Path, model: str, force: bool) -> None:
        """Refuses what would be lost. `force` allows that for this model alone."""
        self._config, self._model = config, model
        self._document = read_document(config) if config.exists() else {}
        self._settings = settings = settings_from(self._document, config) if config.exists() else None
        is_inline = model in (self._document.get("models") or {})
        own_file = settings.files.get(model) if settings else None
        if settings and is_inline and own_file:
            raise settings.broken[model]
        self.file = (
            own_file or (None if is_inline else new_model_file(config, self._document, model)) or config
        )
        self.reference_file = self.file.with_name(f"{model}.reference.json")
        self.others = {
            name: own for name, own in (settings.models if settings else {}).items() if name != model
        }
        for name, other in self.others.items():
            if Path(other.reference).resolve() == self.reference_file.resolve():
                raise InputError(f"{self.reference_file} is the reference of {name}: choose another --model")
        if (is_inline or own_file) and not force:
            raise InputError(
                f"{self.file} has the model {model} already. After a retraining, run `driftgauge reference "
                "build DATA`. Another name for --model adds a model, and --force redoes this one alone"
            )
        if self.reference_file.exists() and not force:
            raise InputError(
                f"{self.reference_file} exists already: choose another --model, or add --force to replace it"
            )

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return (self._settings and self._settings.defaults) or {}

    @cached_property
    def shared(self) -> ModelSettings:
        """What a model has that sets nothing itself."""
        return ModelSettings.model_validate(self.defaults | {"reference": ""})

    def write(self, spec: ModelSpec, kafka: KafkaSettings) -> list[str]:
        """Gives what the user should know."""
        text = self._text(spec, kafka)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        save_reference(spec.reference, self.reference_file)
        self.file.write_text(text, "utf-8", newline="")
        sharing = [name for name, other in self.others.items() if other.topic == spec.settings.topic]
        if not sharing or spec.settings.where:
            return []
        return [
            f"The topic {spec.settings.topic} is also read by {listed(sharing)}: give each model a "
            "`where` that picks its own events, or this one its own `topic`."
        ]

    def _text(self, spec: ModelSpec, kafka: KafkaSettings) -> str:
        own, shared = spec.settings, self.shared
        inherited = [key for key in self.defaults if getattr(shared, key) == getattr(own, key)]
        paths = own.fields.model_dump(exclude_defaults=True)
        fields = {role: path for role, path in paths.items() if path != getattr(shared.fields, role)}
        values = {"settings": own, "shared": shared, "inherited": inherited, "fields": fields}
        body = _rendered("model.yaml.jinja", _COMMENT_COLUMN, layout=spec.reference.layout, **values)
        if self.file != self._config:
            return body
        heading = f"{inline(self._model)}:"
        if self._settings is None:
            return with_model(
                _rendered("settings.yaml.jinja", _COMMENT_COLUMN + 4, kafka=kafka), heading, body
            )
        return self._edited(heading, body)

    def _edited(self, heading: str, body: str) -> str:
        """Read back before it is written: an anchor or an unusual layout must not cost another model."""
        models = (self._document.get("models") or {}) | {self._model: parse_document(body, self._config)}
        try:
            text = with_model(self._config.read_bytes().decode(), heading, body)
            if parse_document(text, self._config) == self._document | {"models": models}:
                return text
        except (InputError, UnicodeDecodeError):
            pass
        raise InputError(
            f"{self._model} cannot be written into {self._config} without changing something else there, so "
            "nothing was written: run init with another -c, and copy the model over"
        )


def _rendered(template: str, comment_column: int, **values: object) -> str:
    """A tab moves a comment to its column."""
    text = render(__package__, template, **values)
    return re.sub(r"(.*)\t", lambda line: f"{line[1]:<{comment_column - 2}}  ", text)
