"""The peers' environments, built once under .cache/ and again when their sources change."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from tests.harness import programs
from tests.harness.programs import CACHE

HERE = Path(__file__).parent


def quix_python() -> str:
    requirements = HERE / "quix-requirements.txt"

    def build(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--requirement"]
        subprocess.run([folder / "bin/python", *install, requirements], check=True, stdout=sys.stderr)

    return str(_built("quix", [requirements], build) / "bin/python")


def streams_classpath() -> str:
    sources = sorted([HERE / "streams/pom.xml", *HERE.glob("streams/*.java")])

    def build(folder: Path) -> None:
        for source in sources:
            shutil.copy(source, folder)
        maven = [programs.require("mvn"), "--batch-mode", "--quiet", "--file", str(folder / "pom.xml")]
        goals = ["compiler:compile", "dependency:copy-dependencies"]
        subprocess.run([*maven, *goals], check=True, stdout=sys.stderr)

    target = _built("streams", sources, build) / "target"
    return f"{target / 'classes'}{os.pathsep}{target / 'dependency/*'}"


def _built(name: str, sources: Iterable[Path], build: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    folder = CACHE / f"{name}-{digest[:12]}"
    done = folder / ".built"  # a virtual environment cannot be renamed into place
    if not done.exists():
        print(f"Building {folder.name}, once.", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        build(folder)
        done.touch()
    return folder
