"""Tells on-call engineers when a classifier in production gets worse."""

from importlib import import_module
from typing import TYPE_CHECKING

from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.api import Evaluation, compare, evaluate, sample
    from monitor.outputs.report.comparison import Comparison

__version__ = "0.3.0"
__all__ = ["Comparison", "Evaluation", "InputError", "compare", "evaluate", "sample"]


def __getattr__(name: str) -> object:
    """The API loads on first use, since every command imports this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("monitor.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
