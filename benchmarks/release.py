"""The last release, to measure against. `python -m benchmarks.release` prints the command that runs it."""

import compileall
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

COMMIT = "98bb8af"
ROOT = Path(__file__).parents[1]


@cache
def python() -> tuple[str, ...]:
    """The command for this interpreter and its libraries, with the release as the package `monitor`."""
    folder = _unpacked()
    for tree in (folder, ROOT):  # or one of the two could pay for compiling while it is measured
        compileall.compile_dir(tree / "monitor", quiet=1)
    # Without -P, the `monitor` in the working directory would come first.
    command = ("env", f"PYTHONPATH={folder}:{ROOT}", sys.executable, "-P")
    imported = _output(*command, "-c", "import monitor; print(monitor.__file__)").decode().strip()
    if not Path(imported).is_relative_to(folder):
        raise RuntimeError(f"{shlex.join(command)} imports {imported}, which is not the release")
    return command


def _unpacked() -> Path:
    folder = ROOT / ".cache" / f"release-{COMMIT}"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            archive, draft = Path(scratch, "release.tar"), Path(scratch, "release")
            draft.mkdir()
            _output("git", "-C", str(ROOT), "archive", "--output", str(archive), COMMIT, "monitor")
            _output("tar", "-xf", str(archive), "-C", str(draft))
            draft.rename(folder)
    return folder


def _output(*command: str) -> bytes:
    done = subprocess.run(command, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(command)} failed: {done.stderr.decode().strip()}")
    return done.stdout


if __name__ == "__main__":
    print(shlex.join([*python(), "-m", "monitor"]))
