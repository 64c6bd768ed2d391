"""The settings file as a whole, with the environment laid over it."""

import difflib
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    Field,
    PrivateAttr,
    SecretStr,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from consumer.config.events import RegistrySettings
from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.model_files import find_model_files, with_defaults
from consumer.config.oncall import AlertingSettings
from consumer.config.store_location import check_store_location
from consumer.config.yaml_file import read_document
from consumer.errors import InputError

ModelName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,99}$")]
_BARE_MODEL = {"reference": ""}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DRIFTGAUGE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
    )

    kafka: KafkaSettings = KafkaSettings()
    store: str = Field(default="driftgauge.db", repr=False)
    """`redis://`, `rediss://`, `redis+sentinel://` or `rediss+sentinel://` for Redis,
    or a file for the embedded store."""
    store_password: SecretStr | None = None
    """Redis's password. Set it as `DRIFTGAUGE_STORE_PASSWORD`."""
    store_password_file: Path | None = None
    """A file that holds Redis's password."""
    store_sentinel_password: SecretStr | None = None
    """The Sentinels' own password. Set it as `DRIFTGAUGE_STORE_SENTINEL_PASSWORD`."""
    store_sentinel_password_file: Path | None = None
    """A file that holds the Sentinels' password."""
    listen: str = "127.0.0.1:9464"
    """Where `/metrics`, `/healthz`, `/readyz` and the page are served."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal, and JSON lines elsewhere."""
    schema_registry: RegistrySettings | None = None
    alerting: AlertingSettings = AlertingSettings()
    defaults: dict[str, Any] | None = None
    """Keys of a model, for each model that does not set them itself."""
    model_files: str | None = None
    """A folder, or a pattern such as `"*.model.yaml"`, of files that each hold the model of their name."""
    models: dict[ModelName, ModelSettings] = {}
    """Each model, by a name of letters, digits, `_`, `.` and `-`."""
    _files: dict[str, Path] = PrivateAttr(default={})
    _broken: dict[str, InputError] = PrivateAttr(default={})

    @property
    def files(self) -> dict[str, Path]:
        """Of the models that have one of their own."""
        return self._files

    @property
    def broken(self) -> dict[str, InputError]:
        """The models whose own files cannot be used. They are not among `models`."""
        return self._broken

    @property
    def names(self) -> list[str]:
        return [*self.models, *self.broken]

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls,
        _: object,
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        **__: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("defaults")
    @classmethod
    def _are_keys_of_a_model(cls, defaults: dict[str, Any] | None) -> dict[str, Any] | None:
        if "reference" in (defaults or {}):
            raise ValueError("each model names its own reference")
        ModelSettings.model_validate((defaults or {}) | _BARE_MODEL)
        return defaults

    @field_validator("models", mode="before")
    @classmethod
    def _with_defaults(cls, models: Any, info: ValidationInfo) -> Any:
        if "defaults" not in info.data:  # They are wrong, which is said once and not for each model.
            return {}
        if not isinstance(models, dict):
            return models
        return {name: with_defaults(info.data["defaults"], own) for name, own in models.items()}

    @field_validator("store")
    @classmethod
    def _is_url_or_file(cls, store: str) -> str:
        return check_store_location(store)

    @field_validator("listen")
    @classmethod
    def _has_port(cls, listen: str) -> str:
        host, _, port = listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536):
            raise ValueError("write host:port, as in 127.0.0.1:9464")
        return listen

    def model_name(self, asked: str | None) -> str:
        """The model that a command about one model means."""
        name = self.names[0] if asked is None and len(self.names) == 1 else asked
        if name in self.broken:
            raise self.broken[name]
        if name and name in self.models:
            return name
        problem = f"there is no model {asked!r}" if asked else "say which model with --model"
        raise InputError(f"{problem}; the settings have: {', '.join(self.names)}")

    def relative_to(self, folder: Path) -> Self:
        def beside(path: str | Path, file: Path | None = None) -> Path:
            # Pathlib's would raise for an unknown user, and one model's typo would stop them all.
            return (file.parent if file else folder) / os.path.expanduser(path)  # noqa: PTH111

        def with_files(section: BaseModel) -> dict[str, Any]:
            return {key: beside(value) for key, value in section if isinstance(value, Path)}

        changes = with_files(self)
        for key, section in (("kafka", self.kafka), ("schema_registry", self.schema_registry)):
            changes[key] = section and section.model_copy(update=with_files(section))
        changes["models"] = {
            name: model.model_copy(update={"reference": str(beside(model.reference, self.files.get(name)))})
            for name, model in self.models.items()
        }
        if "://" not in self.store and self.store != ":memory:":
            changes["store"] = str(beside(self.store))
        return self.model_copy(update=changes)


def load_settings(path: Path, *, partly: bool = False) -> Settings:
    """Paths in the result are ready to open. With `partly`, a model's own file may be `broken`."""
    if not os.path.lexists(path):
        raise InputError(f"there is no {path}: run `driftgauge init DATA`, or name the file with -c")
    settings = settings_from(read_document(path), path)
    if settings.broken and not (partly and settings.models):
        raise InputError("; ".join(map(str, settings.broken.values())))
    if not settings.models:
        lack = f"no file matches model_files ({settings.model_files})" if settings.model_files else None
        raise InputError(f"{path} holds no settings of a model: {lack or 'it needs at least `models:`'}")
    return settings


def settings_from(document: dict[str, Any], path: Path) -> Settings:
    """A mistake in the settings file is raised. One in a model's own file costs only that model."""
    if private := [key for key in document if key.startswith("_")]:
        raise InputError(f"{path}: unknown key {private[0]}")
    inline, files = document.get("models") or {}, find_model_files(path, document)
    if not isinstance(inline, dict):
        raise InputError(f"{path}: models: write each model under its name")
    own, broken = {}, {}
    for name, (file, *others) in files.items():
        try:
            if twin := path if name in inline else next(iter(others), None):
                raise InputError(f"the model {name} is defined twice, in {twin} and in {file}")
            own[name] = _model_document(file)
        except InputError as error:
            broken[name] = error
    for name, model in own.items():
        try:
            ModelSettings.model_validate(with_defaults(document.get("defaults"), model))
        except ValidationError as error:
            broken[name] = InputError(f"{files[name][0]}: {describe(error)}")
    # The environment may set keys of a broken model, and those must not make it an error of the whole.
    document = document | {"models": inline | own | dict.fromkeys(broken, _BARE_MODEL)}
    try:
        settings = Settings(**document)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None
    except SettingsError as error:
        raise InputError(f"a DRIFTGAUGE_ variable cannot be read: {error}") from None
    settings.models = {name: model for name, model in settings.models.items() if name not in broken}
    settings._broken, settings._files = broken, {name: file for name, (file, *_) in files.items()}
    return settings.relative_to(path.parent)


def _model_document(file: Path) -> dict[str, Any]:
    document = read_document(file)
    if "models" in document:
        raise InputError(f"{file}: a model's file holds its keys alone, without `models:` and its name")
    return document


def describe(error: ValidationError) -> str:
    """One line that names each wrong key, and none of the values."""
    return "; ".join(map(_describe, error.errors()))


def _describe(problem: ErrorDetails) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(str(problem["loc"][-1]), _keys(Settings) - {problem["loc"][-1]}, n=1)
        return f"unknown key {place}" + (f" (did you mean {near[0]}?)" if near else "")
    if problem["type"] == "missing":
        return f"{place} is required"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def _keys(kind: Any) -> set[str]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return set(kind.model_fields).union(
            *(_keys(field.annotation) for field in kind.model_fields.values())
        )
    return set().union(*map(_keys, get_args(kind)))
