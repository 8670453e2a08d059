"""Runs the commands of docs/tutorial.md against a real broker and Prometheus.

A `text` block holds lines that the `sh` block before it must print.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.harness import free_port, programs, wait_until
from tests.harness.server import Server, is_listening

ROOT = Path(__file__).parent.parent
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:(?:(?!```).)*```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


class Terminal(Server):
    """A command that the reader leaves running. It ends with the address on which it listens."""

    def __init__(self, directory, command):
        super().__init__(directory)
        self.command = command

    def start(self):
        port = int(self.command.rpartition(":")[2])
        self._launch(["bash", "-c", f"exec {self.command}"], lambda: is_listening(port))


def run(commands, *, check=True):
    done = subprocess.run(["bash", "-ec", commands], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0 or not check, f"{commands}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def missing(expected, output):
    printed = {line.strip() for line in output.splitlines()}
    return [line for line in expected.splitlines() if line.strip() not in printed]


def poll(command, expected):
    output = ""

    def answered():
        nonlocal output
        output = run(f"sleep 0.5; {command}", check=False)
        return not missing(expected, output)

    try:
        wait_until(answered, 90, expected)
    except AssertionError as error:
        error.add_note(output)
        raise


def test_the_tutorial_ends_in_a_firing_alert(broker, tmp_path, monkeypatch):
    for program in ("bash", "curl", "prometheus", "promtool"):
        programs.require(program)
    page = (ROOT / "docs/tutorial.md").read_text().replace("localhost:9092", broker.address)
    for address in ("127.0.0.1:10470", "127.0.0.1:9090"):
        page = page.replace(address, f"127.0.0.1:{free_port()}")
    (install, _), *steps = STEP.findall(page)
    assert "pip install ." in install  # test_install.py covers installing
    assert '"state": "firing"' in steps[-1][1]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as terminals:
        for number, (commands, expected) in enumerate(steps):
            if commands.startswith(("monitor run", "prometheus")):
                terminals.enter_context(Terminal(tmp_path / f"terminal-{number}", commands))
            elif commands.startswith("curl"):
                poll(commands, expected)
            else:
                output = run(commands)
                assert not missing(expected, output), output
            if number == 0:  # before any traffic, for which this broker would create them itself
                wait_until(lambda: {"mail-scores", "mail-reviews"} <= set(broker.admin.list_topics()))
    assert (tmp_path / "prometheus-data/wal").is_dir()  # Debian's default is the system service's folder
