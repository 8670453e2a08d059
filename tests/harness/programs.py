"""System programs that tests need."""

import os
import shutil
from typing import NoReturn

import pytest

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
