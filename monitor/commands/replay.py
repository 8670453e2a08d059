"""`monitor replay`, and the reading of flags that `compare` and `sample` share with it."""

import atexit
import gc
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from monitor.config import Config, load_fleet, load_task
from monitor.engine.join.offline import OfflineJoin
from monitor.engine.snapshot import Snapshot
from monitor.errors import InputError, MonitorError
from monitor.options import config_overrides
from monitor.outputs.report import build_report, parse_bounds, report_json
from monitor.outputs.report.periods import Bounds
from monitor.outputs.terminal import print_report
from monitor.replay import EventSource, FileSource, TopicSource, parse_as_of, replay_source
from monitor.sources.files.opening import STANDARD_INPUT, find_parts
from monitor.sources.files.reading import FileFault
from monitor.units import SECOND, wall_clock

_LONG_WORK = SECOND


def main(args: Namespace) -> None:
    atexit.register(gc.freeze)  # or Python searches every library's objects for cycles as it exits
    if args.html:
        _refuse_to_overwrite(args, "--html", args.html, "the page")
    write_outcomes = _outcomes_writer(args) if args.outcomes else None
    config, as_of = config_of(args), parse_as_of(args.as_of)
    period = None if (args.start, args.stop) == (None, None) else bounds_of(args)
    source = source_of(args, config)
    with progress_bar() as on_progress:
        status = replay_source(
            config, source, as_of, on_progress, write_outcomes, period, keep_ids=bool(write_outcomes)
        )
    report = build_report(status)
    try:
        if args.json:
            sys.stdout.buffer.write(report_json(report) + b"\n")
        else:
            print_report(report, Console())
    finally:  # a reader that stops early, as `head` does, must not cost the page
        if args.html:
            from monitor.outputs.page import render_page

            _write_page(args.html, render_page(status, report))


def config_of(args: Namespace) -> Config:
    """The config file, with the column flags laid over it."""
    overrides = config_overrides({name.removeprefix("config."): value for name, value in vars(args).items()})
    if getattr(args, "html", None):
        overrides["page"] = {"show_ids": True}
    return load_task(args.config, args.task, overrides)


def bounds_of(args: Namespace) -> Bounds:
    return parse_bounds(args.start, args.stop, prefix="--")


def source_of(args: Namespace, config: Config, *, needs_labels: bool = True) -> EventSource:
    if args.kafka == (args.predictions is not None):
        raise InputError("name a file of predictions, or give --kafka, but not both")
    if not args.kafka:
        return FileSource(args.predictions, args.labels, needs_labels=needs_labels)
    as_of = parse_as_of(args.as_of)
    watermark = wall_clock() if as_of is None else as_of
    return TopicSource(config, watermark, bounds_of(args).at(watermark).start)


def _outcomes_writer(args: Namespace) -> Callable[[OfflineJoin, Snapshot], None]:
    """Refuses a file that cannot be written now, and not after a long replay."""
    from monitor.outputs.outcomes import outcome_rows
    from monitor.outputs.table_file import obstacle_to_writing, write_rows

    path = args.outcomes
    _refuse_to_overwrite(args, "--outcomes", path, "the rows")
    if args.html and os.path.realpath(args.html) == os.path.realpath(path):
        raise InputError(f"--outcomes {path}: --html names the same file")
    for folder in filter(None, (args.predictions, *args.labels)):
        if Path(os.path.realpath(folder)) in Path(os.path.realpath(path)).parents:
            raise InputError(f"--outcomes {path}: the next replay would read it as a part of {folder}")
    if obstacle := obstacle_to_writing(path):
        raise InputError(f"--outcomes {path}: {obstacle}")

    def write(join: OfflineJoin, snapshot: Snapshot) -> None:
        try:
            write_rows(path, outcome_rows(join, snapshot))
        except OSError as error:
            raise MonitorError(f"--outcomes {path}: {error.strerror or error}") from None

    return write


def _refuse_to_overwrite(args: Namespace, flag: str, output: Path, content: str) -> None:
    """Files are compared, not names, so that links and redirected standard input are seen through."""
    labels = (("labels", path) for path in args.labels)
    configs = (("config", path) for path in (args.config, *load_fleet(args.config).files.values()))
    for role, path in (("predictions", args.predictions), *labels, *configs):
        with suppress(OSError, FileFault):  # an input that cannot be read gets its own error
            if path and output.is_file():
                files = [sys.stdin.fileno()] if path == STANDARD_INPUT else find_parts(path) or [path]
                if any(os.path.samestat(os.stat(file), output.stat()) for file in files):
                    raise InputError(f"{flag} {output}: that is the {role} file; give {content} another name")


def _write_page(path: Path, page: bytes) -> None:
    try:
        path.write_bytes(page)
    except OSError as error:
        raise InputError(f"--html {path}: {error.strerror}") from None


@contextmanager
def progress_bar(job: str = "Replaying") -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
    line, started = bar.add_task(job, total=1), wall_clock()

    def show(fraction: float) -> None:
        bar.update(line, completed=fraction)
        if wall_clock() - started > _LONG_WORK:
            bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
