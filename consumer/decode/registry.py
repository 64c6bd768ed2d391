"""Fetches schemas by the REST API that Confluent's registry, Apicurio, Karapace and Redpanda share."""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, SchemaRegistryError

from consumer.config.events import RegistrySettings
from consumer.decode.frames import spell_id
from consumer.errors import InputError, UnavailableError

_TIMEOUT_SECONDS = 5
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's own codes for a subject, a version and a schema."""
_NOT_UNDERSTOOD = (400, 404, 422)
_FORBIDDEN = 403

_Fetch = Callable[[str | None], Schema]
"""Asks for one schema, in a format."""


class UnreadableSchemaError(Exception):
    """The registry answers, and one schema cannot be had or used. The text says why."""


class AbsentSchemaError(UnreadableSchemaError):
    """The registry says that it has no such schema."""


class SchemaFile(NamedTuple):
    name: str
    """What it is imported by. Empty for the schema itself."""
    text: str
    descriptor: bytes | None = None
    """For Protobuf, where the registry gives it compiled."""


class FetchedSchema(NamedTuple):
    kind: str
    """AVRO, PROTOBUF or JSON."""
    files: tuple[SchemaFile, ...]
    """Each comes after all that it refers to."""


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._address = re.sub(r"//[^/]*@", "//", settings.url)
        self._skipped = set(map(str, settings.skip_schemas))
        password = settings.password.get_secret_value() if settings.password else ""
        options = {
            "url": settings.url,
            "basic.auth.user.info": settings.username and f"{settings.username}:{password}",
            "ssl.ca.location": settings.ca_file,
            "ssl.certificate.location": settings.cert_file,
            "ssl.key.location": settings.key_file,
        }
        given = {key: str(value) for key, value in options.items() if value}
        try:
            self._client = SchemaRegistryClient({**given, "timeout": _TIMEOUT_SECONDS, "max.retries": 0})
        except OSError as error:
            raise InputError(f"A TLS file under schema_registry cannot be used: {error}") from None
        except ValueError:
            raise InputError(
                "schema_registry needs a url that starts with http:// or https://, the user either there "
                "or in username, and a cert_file with any key_file."
            ) from None

    def fetch(self, schema_id: bytes) -> FetchedSchema | None:
        """By an id of four bytes or a GUID of sixteen. None if the settings skip it."""
        if (name := spell_id(schema_id)) in self._skipped:
            return None
        try:
            return self._fetch(name, is_guid=len(schema_id) > 4)
        except UnreadableSchemaError:
            raise
        except SchemaRegistryError as error:
            # With ACLs, Redpanda answers so for an id that does not exist, and others for a single subject.
            if error.http_status_code == _FORBIDDEN:
                raise UnreadableSchemaError(
                    f"the registry at {self._address} forbids it (HTTP 403)"
                ) from None
            cause = "refused the credentials" if error.http_status_code == 401 else "answered with an error"
            raise self._unavailable(f"{cause} (HTTP {error.http_status_code})") from None
        except Exception as error:  # Which HTTP library the client uses depends on its version.
            raise self._unavailable(f"cannot be reached ({type(error).__name__}: {error})") from None

    def _fetch(self, name: str, *, is_guid: bool) -> FetchedSchema:
        def lookup(form: str | None) -> Schema:
            if is_guid:
                return self._client.get_schema_by_guid(name, fmt=form)
            return self._client.get_schema(int(name), fmt=form)

        try:
            schema = self._ask(lookup)
        except SchemaRegistryError as error:
            # A wrong address answers so, and is waited out. So does a registry older than GUIDs, asked
            # about stray bytes that look like one, and that message must not hold up its partition.
            is_strange = is_guid and error.http_status_code in _NOT_UNDERSTOOD
            if error.error_code in _NOT_FOUND or (is_strange and self._client.get_schema_types()):
                raise AbsentSchemaError(f"the registry at {self._address} does not have it") from None
            raise
        kind = schema.schema_type or "AVRO"
        files: list[SchemaFile] = []
        self._collect("", schema, lookup, kind, files, set())
        return FetchedSchema(kind, tuple(files))

    def _collect(
        self, name: str, schema: Schema, lookup: _Fetch, kind: str, files: list[SchemaFile], seen: set[str]
    ) -> None:
        for reference in schema.references or ():
            if reference.name and reference.name not in seen:
                seen.add(reference.name)
                own = partial(self._referred, reference)
                self._collect(reference.name, self._ask(own), own, kind, files, seen)
        text = schema.schema_str or ""
        files.append(SchemaFile(name, text, self._descriptor(text, lookup) if kind == "PROTOBUF" else None))

    def _referred(self, reference: SchemaReference, form: str | None) -> Schema:
        subject, version = reference.subject or "", reference.version or -1
        try:
            return self._client.get_version(subject, version, True, form).schema
        except SchemaRegistryError as error:
            if error.error_code not in _NOT_FOUND:
                raise
            cause = f"it refers to version {version} of {subject}, which the registry does not have"
            raise UnreadableSchemaError(cause) from None

    def _descriptor(self, text: str, lookup: _Fetch) -> bytes | None:
        """A registry's own compiler is the best for what it took. Many ignore the request, or fail at it."""
        with suppress(ValueError):
            return b64decode(text, validate=True)  # Kept as a serializer sent it.
        with suppress(ValueError, SchemaRegistryError):
            return b64decode(self._ask(lookup, "serialized").schema_str or "", validate=True)
        return None

    def _ask(self, lookup: _Fetch, form: str | None = None) -> Schema:
        """Past the client's caches, which do not tell one format from another."""
        self._client.clear_caches()  # type: ignore[no-untyped-call]
        return lookup(form)

    def _unavailable(self, cause: str) -> UnavailableError:
        return UnavailableError("registry", f"The schema registry at {self._address} {cause}.")
