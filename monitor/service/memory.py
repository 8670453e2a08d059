"""Tunes Python's collector and glibc's allocator for a process that handles large batches for ever."""

import ctypes
import gc

_malloc_trim, _mallopt = (getattr(ctypes.CDLL(None), name, None) for name in ("malloc_trim", "mallopt"))
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def collect_rarely() -> None:
    """Batches hold no cycles, and scanning them for some at the default pace costs a tenth of the CPU."""
    gc.freeze()
    gc.set_threshold(100_000)


def reuse_memory() -> None:
    """Call it before any thread starts. What one thread frees then serves the next batch of any other.

    By default each thread has a heap of its own, and large arrays go back to the kernel to be zeroed again.
    """
    if _malloc_trim and _mallopt:  # only glibc has both
        _mallopt(_M_ARENA_MAX, 1)
        _mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        _mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def tidy() -> None:
    """A broken connection leaves cycles that hold fetched bytes, and glibc keeps what a backlog needed."""
    gc.collect()
    if _malloc_trim:
        _malloc_trim(0)
