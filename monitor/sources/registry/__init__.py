"""Turns Avro, Protobuf and JSON Schema records into plain JSON, through a Schema Registry."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol

from monitor.config import TaskConfig
from monitor.config.kafka import SchemaRegistry
from monitor.decode import Intake
from monitor.errors import InputError
from monitor.events import Records
from monitor.sources.registry.rest_api import RegistryUnavailable

__all__ = ["RegistryUnavailable", "Transcoder", "transcoder_for"]

_LIBRARIES = {"fastavro", "google"}


class Transcoder(Protocol):
    """Replaces Schema Registry records with JSON. Other records pass unchanged, and order is kept.

    An unreadable record is rejected in the `Intake`. While the registry is away, none is lost or counted.
    """

    def transcode(self, records: Records) -> Records:
        """The records as JSON, less those rejected. May ask the registry, and raise `RegistryUnavailable`."""

    def poll(self, batch: Sequence[Records], timeout: float) -> list[Records] | None:
        """Like `transcode`, but None while schemas are awaited: then call again with the same batch."""


class _Plain:
    def transcode(self, records: Records) -> Records:
        return records

    def poll(self, batch: Sequence[Records], timeout: float) -> list[Records]:
        return list(batch)


def transcoder_for(config: TaskConfig, registry: SchemaRegistry | None, intake: Intake) -> Transcoder:
    """Without a `schema_registry` section it changes nothing, and needs no library."""
    if registry is None:
        return _Plain()
    require_libraries()
    from monitor.sources.registry.transcoder import RegistryTranscoder

    return RegistryTranscoder(config, registry, intake)


def require_libraries() -> None:
    """Raises `InputError` without the `registry` extra."""
    try:
        import_module("monitor.sources.registry.transcoder")
    except ModuleNotFoundError as error:
        if str(error.name).partition(".")[0] not in _LIBRARIES:
            raise
        raise InputError(
            f"schema_registry needs the `registry` extra ({error.name} is missing): "
            "pip install '.[registry]' in a clone"
        ) from None
