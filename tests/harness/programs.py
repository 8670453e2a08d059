"""System programs that tests need, and the jars of Kafka, Flink and Apicurio, which Maven fetches once."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import pytest

POM = Path(__file__).with_name("pom.xml")
FLINK_POM = POM.with_name("flink-pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
APICURIO = "2.3.1.Final"
# In a JVM that lives for minutes, verifying and optimising the code would cost more than they save.
SHORT_LIVED_JVM = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:-UsePerfData",
)

# The running test, if `make test` would run it. That target must pass on a machine with only Python.
quick_test: str | None = None


def require(name: str) -> str:
    """The program's path. Without it a test skips, or fails in CI, where a skip would go unseen."""
    if quick_test:
        pytest.fail(f"{quick_test} needs {name}, so mark it with `pytest.mark.system`", pytrace=False)
    if path := shutil.which(name):
        return path
    unavailable(f"{name} is not installed")


def unavailable(message: str) -> NoReturn:
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def fetch_jars() -> None:
    """All that `make test-system` needs."""
    kafka_classpath()
    flink_classpath(rocksdb=False)
    apicurio_jar()


def kafka_classpath() -> str:
    return _classpath("kafka", POM)


def flink_classpath(*, rocksdb: bool) -> str:
    """RocksDB holds a native library for every platform, so it is fetched only where it is used."""
    return _classpath("flink-rocksdb", FLINK_POM, "-Procksdb") if rocksdb else _classpath("flink", FLINK_POM)


def _classpath(name: str, pom: Path, *options: str) -> str:
    def fetch(jars: Path) -> None:
        _maven("dependency:copy-dependencies", f"-DoutputDirectory={jars}", *options, pom=pom)

    return str(_cached(f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}", fetch) / "*")


def apicurio_jar() -> Path:
    def fetch(jars: Path) -> None:
        artifact = f"io.apicurio:apicurio-registry-app:{APICURIO}:tar.gz:all"
        _maven("dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={jars.parent}")
        with tarfile.open(next(jars.parent.glob("*.tar.gz"))) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
            archive.extractall(jars)

    return _cached(f"apicurio-{APICURIO}", fetch) / f"apicurio-registry-app-{APICURIO}-runner.jar"


def _cached(name: str, fetch: Callable[[Path], None]) -> Path:
    jars = CACHE / name
    if jars.is_dir():  # without waiting for the lock, which another download may hold
        return jars
    with POM.open() as lock:  # tests run in several processes
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.is_dir():
            print(f"Fetching {name} from Maven Central, once.", file=sys.stderr)
            CACHE.mkdir(exist_ok=True)
            # Renamed into place, so that an interrupted download is never taken for a whole one.
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                fetch(partial := Path(scratch, "jars"))
                partial.rename(jars)
    return jars


def _maven(*arguments: str, pom: Path = POM) -> None:
    subprocess.run([require("mvn"), "--batch-mode", "--quiet", "--file", str(pom), *arguments], check=True)
