"""Fetches schemas from a Confluent Schema Registry, and tells "no such schema" from "not now"."""

import re
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from consumer.config.events import RegistrySettings
from consumer.errors import InputError, UnavailableError

_TIMEOUT_SECONDS = 5
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's own codes for a subject, a version and a schema."""
_NOT_UNDERSTOOD = (400, 404, 422)
_BINARY = "serialized"


SchemaSources: TypeAlias = Mapping[str, str]
"""Each schema's text, or for Protobuf its file descriptor in base64, by the name that it is imported by.
The schema itself comes last, after all that it refers to."""


class FetchedSchema(NamedTuple):
    kind: str
    """AVRO, PROTOBUF or JSON."""
    sources: SchemaSources


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._address = re.sub(r"//[^/]*@", "//", settings.url)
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
        """By an id of four bytes or a GUID of sixteen. None if the registry has no such schema."""
        try:
            return self._fetch(schema_id)
        except SchemaRegistryError as error:
            refused = error.http_status_code in (401, 403)
            cause = "refused the credentials" if refused else "answered with an error"
            raise self._unavailable(f"{cause} (HTTP {error.http_status_code})") from None
        except Exception as error:  # Which HTTP library the client uses depends on its version.
            raise self._unavailable(f"cannot be reached ({type(error).__name__}: {error})") from None

    def _fetch(self, schema_id: bytes) -> FetchedSchema | None:
        sources: dict[str, str] = {}
        try:
            if len(schema_id) == 4:
                schema = self._client.get_schema(int.from_bytes(schema_id, signed=True), fmt=_BINARY)
            else:
                schema = self._client.get_schema_by_guid(str(UUID(bytes=schema_id)), fmt=_BINARY)
            self._collect("", schema, sources, set())
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                return None
            # A wrong address answers so, and is waited out. So does a registry older than GUIDs, asked
            # about stray bytes that look like one, and that message must not hold up its partition.
            is_guid = len(schema_id) > 4
            if is_guid and error.http_status_code in _NOT_UNDERSTOOD and self._client.get_schema_types():
                return None
            raise
        return FetchedSchema(schema.schema_type or "AVRO", sources)

    def _collect(self, name: str, schema: Schema, sources: dict[str, str], seen: set[str]) -> None:
        for reference in schema.references or ():
            if reference.name and reference.subject and reference.version and reference.name not in seen:
                seen.add(reference.name)
                version = self._client.get_version(reference.subject, reference.version, True, _BINARY)
                self._collect(reference.name, version.schema, sources, seen)
        sources[name] = schema.schema_str or ""

    def _unavailable(self, cause: str) -> UnavailableError:
        return UnavailableError("registry", f"The schema registry at {self._address} {cause}.")
