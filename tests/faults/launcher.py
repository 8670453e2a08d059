"""The real command line, with hooks that a test sets through files in a folder.

    python -m tests.faults.launcher FOLDER run ...

`kill-at` names a step at which the process sends itself SIGKILL. `wall-offset` holds seconds to add to the
wall clock, and may change while it runs. `fast-from` holds a time from which the clock runs fast.
Kafka is probed, and checkpoints are written, every `pace` milliseconds if that is given.
"""

import os
import signal
import sys
from functools import partial
from pathlib import Path

from monitor import cli
from monitor.commands import run
from monitor.engine import engine
from monitor.engine.checkpoint import folder
from monitor.engine.join import runs as store
from monitor.service import ServiceLimits, SteadyClock
from monitor.sources.kafka.reader import ReaderLimits
from monitor.units import SECOND, wall_clock

SPEED = 5  # a minute then takes 12 seconds, and a hiccup of 6 seconds still counts as caught up
_ANY = ("run_half_written", "run_written", "run_synced", "slots_written", "head_written", "committed")
STEPS = [
    *(f"checkpoint:{step}" for step in _ANY),
    *(f"merge:{step}" for step in (*_ANY[:3], "head_written", "committed", "half_unlinked")),
]


def arm(target):
    """Steps count only in a checkpoint that has work in it."""
    phases = set()

    def reach(step):
        if target in (f"{phase}:{step}" for phase in phases):
            print(f"killed at {target}", file=sys.stderr, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    def after(owner, name, step):
        original = getattr(owner, name)

        def hooked(*args, **kwargs):
            result = original(*args, **kwargs)
            reach(step)
            return result

        setattr(owner, name, hooked)

    write = store.RunStore._write

    def note_phase(self, parts):
        phases.add("merge" if parts[0].path else "checkpoint")
        return write(self, parts)

    store.RunStore._write = note_phase
    finish = engine.Engine.checkpoint
    engine.Engine.checkpoint = lambda *args: (finish(*args), phases.clear())
    _after_half_a_chunk(reach)
    after(store, "write_run", "run_written")
    after(store, "sync", "run_synced")
    after(folder, "_put", "slots_written")
    after(folder, "_put_head", "head_written")
    after(folder.StateFolder, "save", "committed")
    after(Path, "unlink", "half_unlinked")


def _after_half_a_chunk(reach):
    write_run = store.write_run

    def interrupted(path, chunks, rows):
        def halting():
            for chunk in chunks:
                yield chunk.slice(0, max(1, len(chunk) // 2))
                reach("run_half_written")
                yield from filter(None, [chunk.slice(max(1, len(chunk) // 2), len(chunk))])

        write_run(path, halting(), rows)

    store.write_run = interrupted


def fast_time(start):
    return start + SPEED * (wall_clock() - start)


def clock_of(hooks):
    if (hooks / "fast-from").exists():
        now = partial(fast_time, int((hooks / "fast-from").read_text()))
        return SteadyClock(now, now)
    return SteadyClock(lambda: wall_clock() + SECOND * int((hooks / "wall-offset").read_text()))


if __name__ == "__main__":
    hooks = Path(sys.argv[1])
    if (hooks / "kill-at").exists():
        arm((hooks / "kill-at").read_text())
    run.main = partial(run.main, clock=clock_of(hooks))
    if (hooks / "pace").exists():
        pace = int((hooks / "pace").read_text())
        limits = ServiceLimits(poll_timeout=pace, checkpoint_every=pace)
        run.main = partial(run.main, limits=limits, reader_limits=ReaderLimits(probe_every=pace))
    sys.exit(cli.main(sys.argv[2:]))
