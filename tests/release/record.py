"""Writes the format 1 folders in `stored/` with the code of commit 6fcd097. From the repository's root:

    mkdir /tmp/6fcd097 && git archive 6fcd097 monitor | tar -x -C /tmp/6fcd097
    PYTHONPATH=/tmp/6fcd097:. .venv/bin/python -P -m tests.release.record

Run it only to add a case: what is stored stands for what users already have.
"""

import json
import shutil
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

import monitor
from monitor.config import Config, load_config
from monitor.decode import Decoder, Intake
from monitor.engine import checkpoint
from monitor.engine.engine import Engine
from tests.release import respelled
from tests.release.scenarios import SCENARIOS, STAGES, report_of

STORED = Path(__file__).parent / "stored"


def record_state(name, scenario, scratch):
    (scratch / "config.yaml").write_text(yaml.safe_dump(scenario.config))
    config = load_config(scratch / "config.yaml", environ={})
    with closing(checkpoint.StateFolder(scratch / "state")) as folder:
        engine = Engine(config, folder)
        scenario.run_to_checkpoint(engine)
        engine.checkpoint([["predictions", 0, scenario.steps, "topic-id"]])
    with closing(checkpoint.StateFolder(shutil.copytree(scratch / "state", scratch / "copy"))) as folder:
        engine = Engine(config, folder)
        seen = {"clock": engine.clock, "bookmark": engine.bookmark, "opened": report_of(engine)}
        for stage in STAGES:
            scenario.carry_on(engine, stage)
            seen[stage] = report_of(engine)
    (scratch / "reports.json").write_text(json.dumps(seen))
    with tarfile.open(STORED / f"{name}.tar.xz", "w:xz") as archive:
        for part in ("config.yaml", "reports.json", "state"):
            archive.add(scratch / part, part, filter=_without_owner)


def record_respelled(scratch):
    with tarfile.open(STORED / "respelled.tar.xz", "w:xz") as archive:
        for name, settings in respelled.CONFIGS.items():
            config, now = Config.model_validate(settings), respelled.START
            with closing(checkpoint.StateFolder(scratch / name)) as folder:
                engine, decoder = Engine(config, folder), Decoder(config, Intake())
                for records in respelled.before_the_upgrade(name):
                    engine.process(decoder.decode_records(records, now=now, late_before=0), now)
                engine.checkpoint([])
            archive.add(scratch / name, name, filter=_without_owner)


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    if Path(monitor.__file__).parents[1] == Path(__file__).parents[2] or checkpoint.FORMAT != 1:
        sys.exit(f"{monitor.__file__} is not the release's code.\n\n{__doc__}")
    with TemporaryDirectory() as scratch:
        record_respelled(Path(scratch))
    for name, scenario in SCENARIOS.items():
        with TemporaryDirectory() as scratch:
            record_state(name, scenario, Path(scratch))
