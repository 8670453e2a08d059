"""What the benchmarks count of a process and its child."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from benchmarks import measure
from benchmarks.measure import Measured
from tests.harness import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")

MB = 1 << 20
BUSY_SECONDS = 0.4
PARENT = """
import signal, subprocess, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
child = subprocess.Popen([sys.executable, "-Sc", {child!r}], stdin=subprocess.PIPE)
{work}
signal.sigwait([signal.SIGTERM])
{ending}
"""
BUSY = f"import time\nwhile time.process_time() < {BUSY_SECONDS}: pass"


@contextmanager
def parent_and_child(tmp_path, work="", child_work="", ending=""):
    """Each does its work. Then the parent waits for SIGTERM, and the child for the parent's end."""
    ready = "\nimport os; os.write(1, b'ready')"
    child = child_work + ready + "\nos.read(0, 1)"
    program = PARENT.format(child=child, work=work + ready, ending=ending)
    with Measured([sys.executable, "-Sc", program], tmp_path / "log") as process:
        wait_until(lambda: process.log.read_text() == "ready" * 2)
        yield process


@pytest.mark.parametrize("ending", ["child.kill(); child.wait()", "child.kill()", ""])
def test_a_childs_cpu_counts_once_whether_or_not_its_parent_waits_for_it(tmp_path, ending):
    with parent_and_child(tmp_path, child_work=BUSY, ending=ending) as process:
        assert BUSY_SECONDS <= measure.cpu_seconds(process.pid) < 2 * BUSY_SECONDS
        assert BUSY_SECONDS <= process.terminate().cpu_seconds < 2 * BUSY_SECONDS


def test_private_memory_of_both_is_added_up(tmp_path):
    work = f"held = b'x' * {40 * MB}"
    with parent_and_child(tmp_path, work, work) as process:
        assert 80 * MB < measure.memory(process.pid).anonymous < 100 * MB


@pytest.mark.parametrize("kind", ["file", "shared memory"])
def test_pages_that_both_map_count_once_and_in_full(tmp_path, kind):
    shared_memory = kind == "shared memory"
    descriptor = (
        os.memfd_create("shared") if shared_memory else os.open(tmp_path / "f", os.O_RDWR | os.O_CREAT)
    )
    with open(descriptor, "r+b") as file:
        file.write(bytes(90 * MB))
        file.flush()
        # Each maps two thirds of it, so that neither a sum nor the larger of the two is right.
        work = (
            f"import mmap; file = open('/proc/{os.getpid()}/fd/{descriptor}', 'r+b')\n"
            f"held = mmap.mmap(file.fileno(), {60 * MB}, offset=%d); held[::4096]"
        )
        with parent_and_child(tmp_path, work % 0, work % (30 * MB)) as process:
            memory = measure.memory(process.pid)
    assert 90 * MB < memory.resident < 120 * MB
    if shared_memory:
        assert 90 * MB < memory.anonymous < 110 * MB
    elif not is_tmpfs(tmp_path):
        assert memory.anonymous < 20 * MB


def is_tmpfs(path):
    return subprocess.check_output(["stat", "-f", "-c", "%T", path]).strip() == b"tmpfs"


def test_the_peak_outlasts_the_memory():
    with measure.PeakMemory(os.getpid()) as sampled:
        before = measure.memory(os.getpid()).anonymous
        held = b"x" * (80 * MB)
        wait_until(lambda: sampled.peak.anonymous > before + 70 * MB)
        del held
    assert sampled.peak.anonymous > measure.memory(os.getpid()).anonymous + 60 * MB
