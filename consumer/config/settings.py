"""The settings file as a whole, with the environment laid over it."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import yaml
from pydantic import BaseModel, Field, SecretStr, StringConstraints, ValidationError, field_validator
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from consumer.config.events import RegistrySettings
from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.oncall import AlertingSettings
from consumer.config.store_location import check_store_location
from consumer.errors import InputError

ModelName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,99}$")]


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
    """`redis://` or `rediss://` for Redis, or a file for the embedded store."""
    store_password: SecretStr | None = None
    """Redis's password. Set it as `DRIFTGAUGE_STORE_PASSWORD`."""
    store_password_file: Path | None = None
    """A file that holds Redis's password."""
    listen: str = "127.0.0.1:9464"
    """Where `/metrics`, `/healthz`, `/readyz` and the page are served."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal, and JSON lines elsewhere."""
    schema_registry: RegistrySettings | None = None
    alerting: AlertingSettings = AlertingSettings()
    models: dict[ModelName, ModelSettings] = Field(min_length=1)
    """Each model, by a name of letters, digits, `_`, `.` and `-`."""

    @classmethod
    def settings_customise_sources(  # type: ignore[override]
        cls,
        _: object,
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        **__: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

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
        if asked in self.models or (asked is None and len(self.models) == 1):
            return asked or next(iter(self.models))
        problem = f"there is no model {asked!r}" if asked else "say which model with --model"
        raise InputError(f"{problem}; the settings have: {', '.join(self.models)}")

    def relative_to(self, folder: Path) -> Self:
        def beside(path: str | Path) -> Path:
            return folder / Path(path).expanduser()

        def with_files(section: BaseModel) -> dict[str, Any]:
            return {key: beside(value) for key, value in section if isinstance(value, Path)}

        changes = with_files(self)
        for key, section in (("kafka", self.kafka), ("schema_registry", self.schema_registry)):
            changes[key] = section and section.model_copy(update=with_files(section))
        changes["models"] = {
            name: model.model_copy(update={"reference": str(beside(model.reference))})
            for name, model in self.models.items()
        }
        if "://" not in self.store and self.store != ":memory:":
            changes["store"] = str(beside(self.store))
        return self.model_copy(update=changes)


def load_settings(path: Path) -> Settings:
    """Paths in the result are ready to open."""
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except FileNotFoundError:
        raise InputError(
            f"there is no {path}: run `driftgauge init DATA`, or name the file with -c"
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} holds no settings: it needs at least `models:`")
    if private := [key for key in map(str, document) if key.startswith("_")]:
        raise InputError(f"{path}: unknown key {private[0]}")
    try:
        return Settings(**{str(key): value for key, value in document.items()}).relative_to(path.parent)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None
    except SettingsError as error:
        raise InputError(f"a DRIFTGAUGE_ variable cannot be read: {error}") from None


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


class _Loader(yaml.SafeLoader):
    """Refuses a key that stands twice, where YAML would silently drop the first: a whole model, perhaps."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} stands twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# A date stays text, so that an impossible one is refused by the key that holds it.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
