"""From a settings file to what a command works on: a model's spec, and the store."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import TypeGuard

from pydantic import SecretStr, ValidationError

from consumer.config.kafka import KafkaSettings
from consumer.config.model import ModelSettings
from consumer.config.settings import Settings, describe, load_settings
from consumer.config.spec import ModelSpec
from consumer.errors import DriftgaugeError, InputError
from consumer.state import in_force
from consumer.store.connect import open_store
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from driftgauge.terminal.progress import note
from sketches.reference import FORMAT


def load_model(config: Path, model: str | None) -> tuple[Settings, str]:
    """The settings, and the name of the model that is meant."""
    settings = load_settings(config, partly=True)
    return settings, settings.model_name(model)


def load_spec(config: Path, model: str | None) -> tuple[Settings, ModelSpec]:
    settings, name = load_model(config, model)
    return settings, ModelSpec.from_file(name, settings.models[name])


def is_reference_file(path: object) -> TypeGuard[str | PathLike[str]]:
    if not (isinstance(path, str | PathLike) and Path(path).is_file()):  # A look would use a pipe up.
        return False
    with Path(path).open("rb") as file:
        return bool(re.search(rb'"format":\s*"%b"' % FORMAT.encode(), file.read(512)))


def settings_from_environment(model: str) -> Settings:
    """For a command that needs no settings file."""
    with refusing():
        return Settings(models={model: ModelSettings(reference="")})


def with_brokers(settings: Settings, bootstrap_servers: str | None) -> KafkaSettings:
    """The option comes before the settings and the environment."""
    with refusing():
        servers = bootstrap_servers or settings.kafka.bootstrap_servers
        return KafkaSettings(**dict(settings.kafka) | {"bootstrap_servers": servers})


@contextmanager
def refusing(prefix: str = "") -> Iterator[None]:
    """A value that cannot be parsed or validated inside the block is the user's mistake."""
    try:
        yield
    except ValueError as error:
        problem = describe(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{prefix}{problem}") from None


def connect(settings: Settings, *, create: bool = False) -> AbstractContextManager[Store]:
    store = open_store(
        settings.store,
        settings.kafka.group_id,
        password=_secret(settings.store_password, settings.store_password_file),
        sentinel_password=_secret(settings.store_sentinel_password, settings.store_sentinel_password_file),
        create=create,
    )
    return closing(store)


def _secret(value: SecretStr | None, file: Path | None) -> str | None:
    return (file.read_text().strip() if file else value and value.get_secret_value()) or None


@contextmanager
def open_project(config: Path, *, create: bool = False) -> Iterator[tuple[Settings, Store]]:
    settings = load_settings(config, partly=True)
    with connect(settings, create=create) as store:
        yield settings if create else _with_those_in_force(settings, store), store


def _with_those_in_force(settings: Settings, store: Store) -> Settings:
    """A model whose file is broken goes on running, so its incidents must stay in sight and answerable."""
    for name, error in list(settings.broken.items()):
        with suppress(DriftgaugeError):
            if stored := in_force.read(Transaction(store, name)):
                settings.models[name] = in_force.parse_settings(stored.settings)
                del settings.broken[name]
                note(f"{name} goes by its settings in force: {error}")
    return settings


def connect_if_any(settings: Settings) -> AbstractContextManager[Store | None]:
    """Gives None while the embedded store does not exist."""
    return connect(settings) if "://" in settings.store or Path(settings.store).exists() else nullcontext()
