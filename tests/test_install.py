"""The package works away from the checkout."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from config.generate import ROOT
from tests.api.frames import predictions_and_labels

pytestmark = pytest.mark.system

EVALUATE = """
import json, monitor
reports = [monitor.evaluate("p.parquet", "l.parquet", segments=["country"])]
import pandas, polars
for library in (pandas, polars):
    tables = map(library.read_parquet, ("p.parquet", "l.parquet"))
    reports.append(monitor.evaluate(*tables, segments=["country"]))
print(json.dumps([monitor.__file__, *(report.to_dict() for report in reports)]))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [built] = folder.glob("*.whl")
    return built


def test_the_wheel_holds_every_file_of_the_package(wheel):
    source = (p for p in (ROOT / "monitor").rglob("*") if "__pycache__" not in p.parts and p.is_file())
    assert {str(path.relative_to(ROOT)) for path in source} <= set(zipfile.ZipFile(wheel).namelist())


def test_evaluate_equals_replay_from_the_wheel(wheel, tmp_path):
    site = tmp_path / "site-packages"
    zipfile.ZipFile(wheel).extractall(site)  # all that installing a pure wheel does, but for its script
    for frame, name in zip(predictions_and_labels(), ("p.parquet", "l.parquet"), strict=True):
        frame.to_parquet(tmp_path / name)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, "-c", *arguments]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    command = "from monitor.cli import main; raise SystemExit(main())"
    replayed = run(command, "replay", "p.parquet", "l.parquet", "--segment", "country", "--json")
    location, of_paths, of_pandas, of_polars = run(EVALUATE)
    assert location.startswith(str(site))
    assert replayed["series"]
    assert of_paths == replayed
    assert of_pandas == of_polars == replayed | {"sources": ["predictions table", "labels table"]}
