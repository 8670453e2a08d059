"""Writes `stored/` with the code of the release, commit 6fcd097. From the repository's root:

    mkdir /tmp/6fcd097 && git archive 6fcd097 monitor config | tar -x -C /tmp/6fcd097
    PYTHONPATH=/tmp/6fcd097:. .venv/bin/python -P -m tests.release.record

Run it only to add a case: what is stored stands for what users already have.
"""

import importlib
import inspect
import json
import pkgutil
import shutil
import sys
import tarfile
from contextlib import closing
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

import monitor
from monitor.config import Config, load_config
from monitor.decode import Decoder, Intake
from monitor.engine import checkpoint
from monitor.engine.engine import Engine
from monitor.outputs.prometheus.catalogue import CATALOGUE
from tests.release import program, respelled, surface
from tests.release.scenarios import SCENARIOS, STAGES, report_of

STORED = Path(__file__).parent / "stored"
COMMANDS = ("run", "replay", "demo", "flink", "check", "doctor", "rules")
WHOLE_MODULES = ("monitor.events", "monitor.outputs.status", "monitor.addresses")
SINGLE_NAMES = {
    "monitor.cli": ["main"],
    "monitor.replay": ["replay"],
    "monitor.engine.engine": ["Engine"],
    "monitor.engine.checkpoint": ["StateFolder"],
}
# These take or give types that are not released.
INTERNAL = ("StateFolder.load", "StateFolder.save")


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


def released_names():
    names = dict(SINGLE_NAMES)
    for found in pkgutil.walk_packages(monitor.__path__, "monitor."):
        if found.ispkg and hasattr(package := importlib.import_module(found.name), "__all__"):
            names[found.name] = package.__all__
    for path in WHOLE_MODULES:
        defined = vars(importlib.import_module(path)).items()
        names[path] = [name for name, value in defined if getattr(value, "__module__", None) == path]
    names["monitor.events"] += ["Events", "Floats", "Headers", "Ints", "Mask"]
    return names


def python_surface():
    """Each name's parameters, or None where it is not called."""
    found = {}
    for path, names in released_names().items():
        for name in names:
            value = getattr(importlib.import_module(path), name)
            own = getattr(value, "__module__", "").startswith("monitor")
            is_class = own and inspect.isclass(value)
            called = own and callable(value) and not (is_class and issubclass(value, Enum | Exception))
            found[f"{path}:{name}"] = surface.parameters(value) if called else None
            for member, each in vars(value).items() if is_class else ():
                wanted = inspect.isfunction(each) or isinstance(each, property | Enum)
                if wanted and not member.startswith("_") and f"{name}.{member}" not in INTERNAL:
                    is_method = inspect.isfunction(each)
                    found[f"{path}:{name}.{member}"] = surface.parameters(each) if is_method else None
    return found


def record_surface():
    parts = {
        "python": python_surface(),
        "metrics": {name: {"type": spec.type, "labels": spec.labels} for name, spec in CATALOGUE.items()},
        "flags": {command: surface.flags(command) for command in COMMANDS},
        "config_keys": sorted(surface.config_keys(Config.model_json_schema())),
    }
    with TemporaryDirectory() as scratch:
        exposition = program.with_an_engine(Path(scratch))[1].decode()
    own = [line for line in exposition.splitlines(keepends=True) if "classifier_" in line]
    (STORED / "metrics.txt").write_text("".join(line for line in own if not line.startswith("# HELP")))
    (STORED / "surface.yaml").write_text(
        yaml.safe_dump(json.loads(json.dumps(parts)), default_flow_style=None, width=110)
    )
    config = Path(monitor.__file__).parents[1] / "config"
    for path in (config / "example.yaml", *config.glob("presets/*.yaml")):
        shutil.copyfile(path, STORED / "config" / path.name)


if __name__ == "__main__":
    if Path(monitor.__file__).parents[1] == Path(__file__).parents[2] or checkpoint.FORMAT != 1:
        sys.exit(f"{monitor.__file__} is not the release's code.\n\n{__doc__}")
    record_surface()
    with TemporaryDirectory() as scratch:
        record_respelled(Path(scratch))
    for name, scenario in SCENARIOS.items():
        with TemporaryDirectory() as scratch:
            record_state(name, scenario, Path(scratch))
