"""The Dockerfile's steps, run without Docker: its absolute paths move under a clean folder."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from config.generate import ROOT
from tests.harness.monitor import Monitor

_LINES = re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE)
_LAST_FROM = max(index for index, (verb, _) in enumerate(_LINES) if verb == "FROM")
BUILD, IMAGE = _LINES[:_LAST_FROM], dict(_LINES[_LAST_FROM:])
CONTEXT = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)


def moved(text, root):
    return re.sub(r"(?<![^\s=])/", f"{root}/", text)


def build(root, environment):
    folder = root
    for verb, rest in BUILD:
        if verb == "WORKDIR":
            folder = Path(moved(rest, root))
            folder.mkdir(parents=True)
        elif verb == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert source in CONTEXT, f".dockerignore leaves out {source}"
                if (ROOT / source).is_dir():
                    shutil.copytree(
                        ROOT / source, folder / target, ignore=shutil.ignore_patterns("__pycache__")
                    )
                else:
                    shutil.copy(ROOT / source, folder / target)
        elif verb == "RUN":
            command = re.sub(r"^python ", shlex.quote(sys.executable) + " ", moved(rest, root))
            subprocess.run(["sh", "-c", command], cwd=folder, env=environment, check=True)
        else:
            assert verb == "FROM", f"this test does not know {verb}"
    shutil.rmtree(folder)  # the image has no source tree


class Installed(Monitor):
    def __init__(self, directory, program):
        super().__init__(directory)
        self._program = program

    def command(self, *flags):
        return [str(self._program), "demo", "--listen", self.address]


@pytest.mark.system
@pytest.mark.timeout(600)
def test_the_install_steps_give_a_working_command_with_the_pinned_fast_extra(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    build(tmp_path, os.environ | {"PIP_COMPILE": "0"})  # compiling every module would take a minute
    _, built, copied = IMAGE["COPY"].split()
    assert built == copied, "a virtual environment cannot be moved"
    programs = Path(moved(IMAGE["ENV"], tmp_path).removeprefix("PATH=").removesuffix(":$PATH"))
    assert programs.is_relative_to(moved(copied, tmp_path))

    monkeypatch.chdir(tmp_path)
    [entrypoint] = json.loads(IMAGE["ENTRYPOINT"])
    subprocess.run([programs / entrypoint, *json.loads(IMAGE["CMD"]), "--help"], check=True)
    with Installed(tmp_path / "demo", programs / entrypoint) as demo:
        demo.wait_for("caught_up", [1], timeout=60, task="spam")
        assert demo.values("precision_ratio", window="5m")
        assert "spam-filter" in demo.get("/")

    show = "import confluent_kafka, importlib.metadata as m; print(m.version('confluent-kafka'))"
    version = subprocess.check_output([programs / "python", "-c", show], text=True)
    assert f"confluent-kafka=={version}" in (ROOT / "requirements.lock").read_text()


def test_the_image_runs_as_a_numeric_user_who_owns_the_state_volume():
    user, group = map(int, IMAGE["USER"].split(":"))
    assert user != 0
    assert IMAGE["RUN"] == f"install -d -o {user} -g {group} {IMAGE['VOLUME']}"
    assert IMAGE["WORKDIR"] == IMAGE["VOLUME"]
