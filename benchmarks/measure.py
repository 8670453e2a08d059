"""What Linux says that a process uses, together with its children, such as librdkafka's worker."""

import ctypes
import os
import signal
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np

T = TypeVar("T")

SAMPLE_SECONDS = 0.025
ORPHAN_SECONDS = 5  # for a child to end by itself, after its parent
_PR_SET_CHILD_SUBREAPER = 36
_TICKS, _PAGE = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
_FORKED_WITHOUT_EXEC = 0x40  # a flag in /proc/PID/stat
_PRESENT_AND_OF_A_FILE = np.uint64(1 << 63 | 1 << 61)  # bits in /proc/PID/pagemap


class Memory(NamedTuple):
    """Bytes. A page that several of the processes share counts once, and in full."""

    anonymous: int  # with shared memory: what the kernel cannot take back without swap
    resident: int  # that, and the pages of mapped files


class PeakMemory:
    """Samples a process and its children from a thread, through a `with` block."""

    def __init__(self, pid: int, every: float = SAMPLE_SECONDS) -> None:
        self.peak = Memory(0, 0)
        self.children: set[int] = set()  # all that it has been seen to have
        self._pid, self._every = pid, every
        self._done, self._pool = threading.Event(), ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._sampling = self._pool.submit(self._sample)
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._pool.shutdown()
        self._sampling.result()  # had it failed, the peak would be too low

    def _sample(self) -> None:
        most = Memory(0, 0)
        while not self._done.wait(self._every):
            # It has ended. Until it is reaped, its files belong to root.
            with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                self.children.update(_children(self._pid))
                status = _each(self._pid, _text_of("status"))
                # Walking the page tables is slow, so it waits for a new high in these rough sums.
                rough = Memory(_bytes(status, "RssAnon", "RssShmem"), _bytes(status, "VmRSS"))
                if any(now > 1.002 * before for now, before in zip(rough, most, strict=True)):
                    self.peak = Memory(*map(max, self.peak, memory(self._pid)))
                    most = Memory(*map(max, most, rough))


def cpu_seconds(pid: int) -> float:
    """User and system time, also of the children that have ended."""

    def used(process: int) -> float:
        of_ended_children, clock = sum(map(int, _stat(process)[13:15])) / _TICKS, ctypes.c_int()
        # The ticks in /proc are too coarse for a process that is nearly idle.
        if error := ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock)):
            raise OSError(error, os.strerror(error))
        return time.clock_gettime(clock.value) + of_ended_children

    return sum(_each(pid, used))


def memory(pid: int) -> Memory:
    # Proportional sizes would not do for files: unrelated processes map the same libraries, and take a share.
    totals, files = _each(pid, _text_of("smaps_rollup")), defaultdict(list)
    for mappings in _each(pid, _file_pages):
        for file, pages in mappings:
            files[file].append(pages)
    mapped = sum(len(np.unique(np.concatenate(pages))) for pages in files.values()) * _PAGE
    return Memory(_bytes(totals, "Pss_Anon", "Pss_Shmem"), _bytes(totals, "Pss_Anon") + mapped)


def megabytes(pid: int, field: str) -> float:
    """A plain sum, which suits RssAnon. In VmHWM, the peak of all resident memory, shared pages repeat."""
    return _bytes(_each(pid, _text_of("status")), field) / 1e6


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _each(pid: int, read: Callable[[int], T]) -> list[T]:
    found = [read(pid)]
    for child in _children(pid):
        with suppress(OSError):  # it may end at any moment
            found.append(read(child))
    return found


def _children(pid: int) -> list[int]:
    if not Path("/proc/thread-self/children").exists():
        raise RuntimeError("this kernel does not list children, so a worker's cost would be missed")
    children = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):  # either may end at any moment
            listed = map(int, (thread / "children").read_text().split())
            children += [child for child in listed if not _is_starting(child)]
    return children


def _is_starting(pid: int) -> bool:
    """Between vfork and exec, a child shows all of its parent's memory as its own."""
    stat = _stat(pid)
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(stat[19]) / _TICKS
    return bool(int(stat[6]) & _FORKED_WITHOUT_EXEC) and age < 1


def _stat(pid: int) -> list[str]:
    """The fields after the name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _text_of(name: str) -> Callable[[int], str]:
    return lambda pid: Path(f"/proc/{pid}/{name}").read_text()


def _bytes(texts: Iterable[str], *fields: str) -> int:
    sizes = (text.partition(f"\n{field}:")[2].split() for text in texts for field in fields)
    return 1024 * sum(int(size[0]) for size in sizes if size)


def _file_pages(pid: int) -> list[tuple[tuple[str, str], np.ndarray]]:
    """For each mapping of a file or of shared memory: the file, and which of its pages are resident."""
    mappings = []
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            addresses, _, offset, device, inode = line.split()[:5]
            if inode != "0":
                first, end = (int(address, 16) // _PAGE for address in addresses.split("-"))
                entries = np.frombuffer(os.pread(pagemap.fileno(), 8 * (end - first), 8 * first), np.uint64)
                resident = np.flatnonzero(entries & _PRESENT_AND_OF_A_FILE == _PRESENT_AND_OF_A_FILE)
                mappings.append(((device, inode), resident + int(offset, 16) // _PAGE))
    return mappings


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float  # user and system, of every thread and child
    peak: Memory


class Measured:
    """Starts `command` at once, with its output in `log`. Leaving the `with` block kills what is left."""

    def __init__(self, command: Sequence[str], log: Path) -> None:
        self.log = log
        with log.open("wb") as output:
            _adopt_orphans(True)
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        self.pid = self._process.pid
        self._usage: Usage | None = None
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    @property
    def running(self) -> bool:
        return self._process.returncode is None

    def wait(self, timeout: float | None = None) -> Usage:
        """Raises unless it exits with status 0 in time."""
        self._watcher.join(timeout)
        if self._usage is None or self._process.returncode:
            ending = "did not finish" if self.running else f"exited with {self._process.returncode}"
            raise RuntimeError(f"{self._process.args} {ending}:\n{self.log.read_text()[-4000:]}")
        return self._usage

    def terminate(self) -> Usage:
        self._signal(signal.SIGTERM)
        return self.wait(60)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._signal(signal.SIGKILL)
        self._watcher.join()
        _adopt_orphans(False)

    def _signal(self, number: signal.Signals) -> None:
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)  # Popen's own methods could reap it, and lose its usage

    def _watch(self) -> None:
        # Memory comes from /proc, because a child's ru_maxrss starts at the size of its parent.
        with PeakMemory(self.pid) as memory:
            _, status, used = os.wait4(self.pid, 0)
            self._process.returncode = os.waitstatus_to_exitcode(status)
        orphans = sum(map(_cpu_seconds_of_orphan, memory.children))
        self._usage = Usage(used.ru_utime + used.ru_stime + orphans, memory.peak)


def _adopt_orphans(adopt: bool) -> None:
    """A process's usage includes only the children that it waited for. The rest must become ours."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopt), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot adopt the children of a measured process")


def _cpu_seconds_of_orphan(pid: int) -> float:
    deadline = time.monotonic() + ORPHAN_SECONDS
    try:
        while not (ended := os.wait4(pid, os.WNOHANG))[0]:
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
    except ChildProcessError:  # its parent waited for it
        return 0
    return ended[2].ru_utime + ended[2].ru_stime
