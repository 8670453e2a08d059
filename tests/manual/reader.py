"""Follows a page of the manual as its reader would, block by block, in one folder.

- A `yaml` block that begins with a file's name is saved under it. Any other must pass `monitor check`.
- An `sh` block is run, and must print the lines of a `text` block that follows it.
- The `python` blocks of a page share their names.
"""

import os
import re
import signal
import subprocess
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from monitor.cli import main
from tests.harness import free_port, programs, wait_until
from tests.harness.server import Server, is_listening

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MONITOR, PROMETHEUS = "127.0.0.1:10470", "127.0.0.1:9090"

_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]+)|^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_FILE_NAME = re.compile(r"# (\S+\.ya?ml)\n")
_SERVERS = ("monitor run", "monitor demo", "make demo", "prometheus")
_RUN_APART = (*_SERVERS, "curl", "docker", "kubectl", "make test", "pip install", "python3 -m venv")
_COMMAND_APART = re.compile(rf"^((?:{'|'.join(_RUN_APART)})(?:.*\\\n)*.*\n)", re.MULTILINE)


class Block(NamedTuple):
    heading: str
    language: str
    text: str
    prints: str = ""


def blocks_of(page):
    blocks, heading = [], ""
    for title, language, text in _HEADING_OR_BLOCK.findall(page):
        if title:
            heading = title
        elif language != "text":
            blocks.append(Block(heading, language, text))
        elif blocks and (blocks[-1].heading, blocks[-1].language) == (heading, "sh"):
            blocks[-1] = blocks[-1]._replace(prints=text)
    return blocks


class Terminal(Server):
    """A command that the reader leaves running."""

    def __init__(self, directory, command, address):
        super().__init__(directory)
        self._command, self._port = command, int(address.rpartition(":")[2])

    def start(self):
        self._launch(["bash", "-c", f"exec {self._command}"], lambda: is_listening(self._port))

    def stop(self):
        if self._process:
            self._signal(signal.SIGTERM)  # which `make` passes on
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(30)
        super().stop()


def run(commands, *, check=True):
    done = subprocess.run(
        [programs.require("bash"), "-ec", commands], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0 or not check, f"{commands}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def missing(expected, output):
    printed = [line.split() for line in output.splitlines()]
    return [line for line in expected.splitlines() if line.split() and line.split() not in printed]


class Reader:
    """Works in the current folder. The page's addresses are replaced by the broker's and by free ones."""

    def __init__(self, page):
        self._addresses = {shown: f"127.0.0.1:{free_port()}" for shown in (MONITOR, PROMETHEUS)}
        self.url = f"http://{self._addresses[MONITOR]}"
        text = page.read_text()
        broker = os.environ["MONITOR_KAFKA__BOOTSTRAP_SERVERS"]
        for shown, used in (self._addresses | {"localhost:9092": broker}).items():
            text = text.replace(shown, used)
        self.unread = deque(blocks_of(text))
        self.names = {}
        self.left_to_the_test = []  # commands and blocks that cannot be run here
        self._terminals = {}

    def follow(self, heading=None):
        """Go on to the end of this section, or of the page, and return what the last commands printed."""
        headings = [block.heading for block in self.unread]
        count = len(headings) - headings[::-1].index(heading) if heading else len(headings)
        printed = [self.step() for _ in range(count)]
        return next(filter(None, reversed(printed)), "")

    def step(self):
        block = self.unread.popleft()
        if block.language == "sh":
            parts = filter(str.strip, _COMMAND_APART.split(block.text))
            printed = "".join(self._command(part, block.prints) for part in parts)
            assert not missing(block.prints, printed), printed
            return printed
        if block.language == "yaml":
            self._save(block.text)
        elif block.language == "python":
            exec(block.text, self.names)
        else:
            self.left_to_the_test.append(block.text)
        return ""

    def leave_running(self, command):
        """In place of the server that had its address."""
        address = self._addresses[PROMETHEUS if command.startswith("prometheus") else MONITOR]
        if command.startswith("make"):  # in the environment that the tests run in
            command = f"make -C {ROOT} --assume-old=.venv/.runtime demo ARGS='--listen {address}'"
        elif address not in command:
            command = f"{command.partition('#')[0].strip()} --listen {address}"
        if earlier := self._terminals.get(address):
            earlier.stop()
        self._terminals[address] = Terminal(Path(f"terminal-{address}"), command, address)
        self._terminals[address].start()

    def close(self):
        for terminal in self._terminals.values():
            terminal.stop()

    def _save(self, text):
        named = _FILE_NAME.match(text)
        path = Path(named[1] if named else "example.yaml")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        assert named or main(["check", "--config", str(path)]) == 0, text

    def _command(self, command, prints):
        if command.startswith(_SERVERS):
            self.leave_running(command)
        elif command.startswith("curl"):
            return _poll(command, prints)
        elif command.startswith(_RUN_APART):
            self.left_to_the_test.append(command)
        else:
            return run(command)
        return ""


def _poll(command, expected):
    output = ""

    def answered():
        nonlocal output
        output = run(f"sleep 0.5; {command}", check=False)
        return output and not missing(expected, output)

    programs.require("curl")
    try:
        wait_until(answered, 90, expected)
    except AssertionError as error:
        error.add_note(output)
        raise
    return output
