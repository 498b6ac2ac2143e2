"""Asking a Schema Registry, through Confluent's client. It needs the extra `registry`."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, Self

import msgspec

from ipca_stream.core.errors import IpcaError, SettingsError
from ipca_stream.kafka.clients import PATIENCE
from ipca_stream.settings import Settings
from ipca_stream.settings.environment import client_properties

_ENVIRONMENT = "IPCA_STREAM_REGISTRY_"
_NO_SUCH_SCHEMA = 40403  # a plain 404 may come from a proxy, or from a mistyped URL
_PASSING = (408, 429)  # besides the server's own errors
_LOGIN_IN_URL = re.compile(r"(https?://)?[^,]*@")
_LOGIN = "check its login, such as IPCA_STREAM_REGISTRY_BASIC_AUTH_USER_INFO, and its rights"
_REMEDIES = {
    401: _LOGIN,
    403: _LOGIN,
    409: "the subject holds another kind of message; use another topic",
}


class Schema(msgspec.Struct, frozen=True):
    """All that is needed to read a message. The journal stores these records as they are."""

    kind: str  # AVRO, PROTOBUF or JSON
    text: str
    # The name and text of each schema that it refers to, after those that they need themselves.
    imports: tuple[tuple[str, str], ...] = ()


class RegistryError(IpcaError):
    """The registry refuses something until a person steps in."""


class RegistryDown(RegistryError):
    """It gives no answer for now."""


@contextmanager
def needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise SettingsError(
            f"Schema Registry needs the extra `registry` ({error}); run scripts/install registry"
        ) from None


class Registry:
    def __init__(self, settings: Settings) -> None:
        if not (url := settings.schema_registry):
            raise SettingsError("Avro needs a Schema Registry; give --schema-registry URL")
        with needing_the_extra():
            import fastavro  # noqa: F401
            import grpc_tools  # noqa: F401
            from confluent_kafka import schema_registry
        self.name = "the schema registry at " + _LOGIN_IN_URL.sub(r"\1", url)
        if not all(re.match(" *https?://", each) for each in url.split(",")):
            raise SettingsError(f"{self.name} needs a URL that starts with http:// or https://")
        self._library: Any = schema_registry
        own = {"url": url, "timeout": PATIENCE, "max.retries": 0}  # the caller does the waiting
        try:
            given = client_properties(settings.registry, _ENVIRONMENT)
            self._client = self._library.SchemaRegistryClient(given | own)
        except (OSError, TypeError, ValueError) as error:
            raise SettingsError(f"registry: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._client.close()

    def check(self) -> None:
        """Tries the URL and the login."""
        with self._asking("the login"):
            try:
                self._client.get_schema_types()
            except self._library.SchemaRegistryError as error:
                if error.http_status_code != 403:  # which knows the login, and may allow the rest
                    raise

    def schema(self, number: int) -> Schema | None:
        """None if the registry says that there is none."""
        with self._asking(f"schema {number}"):
            try:
                found, form = self._client.get_schema(number), None
            except self._library.SchemaRegistryError as error:
                if error.error_code == _NO_SUCH_SCHEMA:
                    return None
                raise
            if found.schema_type == "PROTOBUF":
                self._client.clear_caches()  # which would give the same form again
                found = self._client.get_schema(number, fmt=(form := "serialized"))
            if not found.schema_str:
                self._client.clear_caches()
                raise ValueError("the answer holds no schema")
            imports = dict(self._imports(found, form))
            return Schema(found.schema_type or "AVRO", found.schema_str, tuple(imports.items()))

    def register(self, topic: str, text: str) -> int:
        """The id of an Avro schema for a topic's values. If it is there, reading rights will do."""
        subject, schema = f"{topic}-value", self._library.Schema(text, "AVRO")
        with self._asking(f"our schema for subject {subject}"):
            with suppress(self._library.SchemaRegistryError):
                return int(self._client.lookup_schema(subject, schema).schema_id)
            return int(self._client.register_schema(subject, schema))

    def _imports(self, schema: Any, form: str | None) -> Iterator[tuple[str, str]]:
        for each in schema.references or () if schema.schema_type != "JSON" else ():
            found = self._client.get_version(each.subject, each.version, True, form).schema
            yield from self._imports(found, form)
            yield each.name, found.schema_str

    @contextmanager
    def _asking(self, what: str) -> Iterator[None]:
        try:
            yield
        except self._library.SchemaRegistryError as error:
            status, words = error.http_status_code, " ".join(str(error.error_message).split())
            if status >= 500 or status in _PASSING:
                raise RegistryDown(f"{self.name} fails with HTTP {status}; check it") from None
            remedy = _REMEDIES.get(status, "check --schema-registry")
            raise RegistryError(
                f"{self.name} refuses {what} (HTTP {status}: {words[:200]}); {remedy}"
            ) from None
        except Exception as error:  # of the network, TLS, a token's server, or a proxy's own page
            raise RegistryDown(
                f"{self.name} does not answer ({str(error) or type(error).__name__});"
                " check it and --schema-registry"
            ) from None


def registry_of(settings: Settings) -> AbstractContextManager[Registry | None]:
    """None for a universe that has no use for one."""
    is_used = settings.schema_registry or settings.output_format == "avro"
    return Registry(settings) if is_used else nullcontext()
