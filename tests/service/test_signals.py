import subprocess
import sys

# Signals come at any instruction, even one at which the event's own lock is held.
SIGNALLED_UNDER_THE_LOCK = """
import signal
from monitor.commands.run import stop_on_signals
stop = stop_on_signals()
with stop._cond:
    signal.raise_signal(signal.SIGTERM)
stop.wait()
"""


def test_a_signal_that_interrupts_the_wait_still_stops_the_process():
    assert subprocess.run([sys.executable, "-c", SIGNALLED_UNDER_THE_LOCK], timeout=30).returncode == 0
