"""Reads the config again on request, and tells which of its edits a running task can take."""

from collections.abc import Callable
from pathlib import Path

from monitor.config import TaskConfig
from monitor.config.fleet import FleetConfig, load_fleet
from monitor.config.loading import given_keys
from monitor.engine.checkpoint.fingerprint import accept_edit, fingerprint_of
from monitor.errors import InputError

_DECODED_ANEW = ("threshold", "unknown_classes")
# The streams are here for `max_silence`; any other edit to them takes a restart.
RELOADED = ("alerts", "alert_labels", "accepted", "tradeoff", "page", *_DECODED_ANEW, "predictions", "labels")


class Reloader:
    def __init__(self, load: Callable[[], FleetConfig]) -> None:
        self._load = load
        self._requested = False  # set by a signal handler, which must take no lock

    def request(self) -> None:
        self._requested = True

    def poll(self) -> FleetConfig | None:
        """The config, if a reload was asked for. Raises `InputError` if it cannot be read."""
        if not self._requested:
            return None
        self._requested = False
        return self._load()


def load_again(path: Path | None) -> FleetConfig:
    if path and not given_keys(path, environ={}):
        raise InputError(f"{path} sets no key, as if it were half written; the defaults take a restart")
    return load_fleet(path)


def changes_meaning(running: TaskConfig, edited: TaskConfig) -> list[str]:
    """The edited keys that other keys may rest on, as a rule does on a new class.

    Raises `InputError` if the state cannot be kept through the edit.
    """
    return [key for key in accept_edit(edited, fingerprint_of(running)).keys if key not in _DECODED_ANEW]


def needs_restart(running: TaskConfig, edited: TaskConfig) -> list[str]:
    """The other edited keys that a running task cannot take."""
    fixed = (key for key in TaskConfig.model_fields if key not in RELOADED)
    return [key for key in fixed if getattr(running, key) != getattr(edited, key)]


def reloaded(running: TaskConfig, edited: TaskConfig) -> TaskConfig:
    """The config to carry on with. Raises `InputError` if none of the edit may apply."""
    if keys := changes_meaning(running, edited):
        raise InputError(f"{', '.join(keys)} changed, which takes a restart; the state is kept through it")
    values = {key: getattr(edited if key in RELOADED else running, key) for key in TaskConfig.model_fields}
    return TaskConfig.model_construct(**values)
