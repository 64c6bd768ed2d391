"""Writes what is in force into each model's files. What was never deployed is someone's work, and stays."""

from pathlib import Path

from pydantic import BaseModel
from yaml import YAMLError

from consumer.config.reference_file import load_reference, save_reference
from consumer.config.settings import Settings, load_settings
from consumer.errors import DamagedRecordError, InputError
from consumer.state import in_force
from consumer.store.interface import Store
from consumer.store.transaction import Transaction
from consumer.text import listed
from driftgauge.export.differences import Deployed, KeyChange
from driftgauge.export.yaml_edit import with_value

_UNDEPLOYED = "deploy that, or replace it with --force"


class ModelExport(BaseModel):
    in_force: bool = True
    written: list[Path] = []
    changes: list[str] = []
    errors: list[str] = []


def export_model(config: Path, settings: Settings, store: Store, model: str, *, force: bool) -> ModelExport:
    result, transaction = ModelExport(), Transaction(store, model)
    try:
        if not (stored := in_force.read(transaction)):
            return ModelExport(in_force=False)
        _export(config, settings, Deployed(transaction, stored), result, force)
    except (InputError, DamagedRecordError) as error:
        result.errors.append(str(error))
    return result


def _export(config: Path, settings: Settings, deployed: Deployed, result: ModelExport, force: bool) -> None:
    """Settings and reference have to fit each other, so neither is written if the other may not be."""
    model = deployed.transaction.model
    own, reference, key_changes = settings.models[model], deployed.reference(), []
    file, settings_file = Path(own.reference), settings.files.get(model, config)
    differences = deployed.differences(own)
    if differences:
        key_changes = deployed.key_changes(own)
        if not (force or deployed.has_had_settings(own)):
            raise InputError(
                f"{settings_file} holds a change that was never deployed, which this would undo "
                f"({listed(differences)}): {_UNDEPLOYED}"
            )
    try:
        old = load_reference(file) if file.exists() else None
    except InputError as error:
        if not force:
            raise InputError(f"{error}; replace it with --force") from None
        old = None
    is_same = old is not None and old.id == reference.id
    if old and not (is_same or force or deployed.has_had_reference(old)):
        raise InputError(f"{file} holds the reference {old.id}, which was never deployed: {_UNDEPLOYED}")
    if old and not is_same and (others := _sharing(settings, model)):
        raise InputError(f"{file} is also the reference of {listed(others)}: give {model} a file of its own")
    if key_changes:
        _edit_settings(config, settings_file, deployed, key_changes)
        result.written.append(settings_file)
        result.changes += differences
    if not is_same:
        file.parent.mkdir(parents=True, exist_ok=True)
        save_reference(reference, file)
        result.written.append(file)
        result.changes.append(f"reference: {old.id if old else 'none'} to {reference.id}")


def _sharing(settings: Settings, model: str) -> list[str]:
    files = {name: Path(own.reference).resolve() for name, own in settings.models.items()}
    return [name for name, file in files.items() if file == files[model] and name != model]


def _edit_settings(config: Path, file: Path, deployed: Deployed, changes: list[KeyChange]) -> None:
    """The result is read back, since defaults, anchors and the environment all have a say in it."""
    model, original = deployed.transaction.model, file.read_bytes()
    before = load_settings(config, partly=True).models
    try:
        text = original.decode()
        for path, value in changes:
            text = with_value(text, ("models", model, *path) if file == config else path, value)
        file.write_bytes(text.encode())
        after = load_settings(config, partly=True).models
        others_stay = before | {model: after[model]} == after
        if others_stay and not deployed.key_changes(after[model]):
            return
    except (InputError, ValueError, KeyError, YAMLError):
        pass
    file.write_bytes(original)
    keys = listed([".".join(path) for path, _ in changes])
    raise InputError(
        f"{keys} cannot be set in {file} alone, as when `defaults`, a YAML anchor or a DRIFTGAUGE_ variable "
        "gives it: change that by hand, as `driftgauge check` describes"
    )
