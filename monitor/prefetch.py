"""Overlaps the making of items with their use."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from inspect import GEN_RUNNING, getgeneratorstate
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Iterable[T]) -> Generator[T, None, None]:
    """Make each item, which is never None, on another thread while the one before it is being used.

    Closing it waits for that thread, and leaves `items` open.
    """
    source = iter(items)
    with ThreadPoolExecutor(1) as worker:
        coming = worker.submit(next, source, None)
        while (item := coming.result()) is not None:
            coming = worker.submit(next, source, None)
            yield item


@contextmanager
def closing_source(items: Generator[T, None, None]) -> Iterator[Iterator[T]]:
    """Like `closing`, but a second Ctrl-C may have cut short the wait for the thread that runs `items`."""
    try:
        yield items
    finally:
        if getgeneratorstate(items) != GEN_RUNNING:
            items.close()
