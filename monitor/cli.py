"""The command line. A command imports its libraries only when it runs, so that the others start fast."""

import importlib
import io
import logging
import os
import signal
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from collections.abc import Callable, Sequence
from pathlib import Path

from monitor import __version__, options
from monitor.addresses import Address, parse_address
from monitor.errors import MonitorError

PORT = 10470
_OUT_OF_MEMORY = "out of memory. Raise this process's memory limit, then start again."
_RESUMES = " It resumes from the last checkpoint."


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status. An expected failure is a message on standard error."""
    args = _parser().parse_args(_with_bounds_attached(sys.argv[1:] if argv is None else argv))
    if args.command == "run":  # it takes a second to load, and unblocks these once it can handle them
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGHUP, signal.SIGTERM))
    _set_up_logs(timestamps=args.command in ("run", "demo"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on every core
    status = int(args.command == "compare")  # where 0 is a verdict, a broken pipe must not give it
    try:
        status = args.main(args) or 0
        sys.stdout.flush()
    except MonitorError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:  # as with `| head`; keep Python from flushing again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print(f"error: {_OUT_OF_MEMORY}{_RESUMES * (args.command == 'run')}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


def _module_main(args: Namespace) -> int | None:
    status: int | None = importlib.import_module(f"monitor.commands.{args.command}").main(args)
    return status


def _doctor(args: Namespace) -> None:
    from monitor.doctor.proposal import propose_config

    sys.stdout.write(propose_config(args.config, args.task))


def _flink(args: Namespace) -> None:
    from monitor.config import load_task
    from monitor.flink.job import flink_job

    sys.stdout.write(flink_job(load_task(args.config, args.task)))


def _rules(args: Namespace) -> None:
    from monitor.config.fleet import load_fleet
    from monitor.outputs.prometheus.rules import rule_groups, rules_yaml

    sys.stdout.write(rules_yaml(rule_groups(load_fleet(args.config), args.runbook_url, args.ignore_task)))


def _with_bounds_attached(argv: Sequence[str]) -> list[str]:
    """argparse would take the `-6h` of `--from -6h` for a flag."""
    words: list[str] = []
    for word in argv:
        if words and words[-1] in ("--from", "--to") and word[1:2].isdigit():
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="monitor", description="Rolling precision, recall and F1 of a live classifier."
    )
    parser.add_argument("--version", action="version", version=f"classifier-monitor {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str,
        job: str,
        main: Callable[[Namespace], int | None] = _module_main,
        *,
        configured: bool = True,
    ) -> ArgumentParser:
        added = commands.add_parser(name, help=job, description=job, allow_abbrev=False)
        if configured:
            added.add_argument("--config", type=Path, metavar="FILE", help="YAML; every key has a default")
        added.set_defaults(main=main)
        return added

    run = command("run", "read Kafka and serve the metrics")
    _add_listen(run)
    _add_state_dir(run)
    run.add_argument(
        "--reset-state", action="store_true", help="set the state aside and rebuild it from Kafka"
    )
    run.add_argument(
        "--task", action="append", default=[], metavar="NAME", help="with --reset-state: only this task's"
    )

    backup = command("backup", "copy a whole checkpoint, even from a running service", configured=False)
    _add_state_dir(backup)
    _add_option(backup, options.TASK._replace(help="copy only this task's; default: every task's"))
    backup.add_argument("out", type=Path, metavar="OUT", help="a new folder; it serves as a state folder")

    _add_replay_flags(
        command("replay", "run the same engine over CSV, JSON Lines or Parquet files, or topics")
    )
    _add_compare_flags(command("compare", "say whether a candidate model is at most a margin worse"))
    _add_sample_flags(command("sample", "print the predictions that are most worth a review, as CSV"))
    _add_send_flags(command("send", "check a file of labels or predictions, then publish it to its topic"))

    demo = command("demo", "watch a simulated spam filter degrade and recover")
    _add_listen(demo)
    demo.add_argument(
        "--kafka", type=_address, metavar="HOST:PORT", help="feed real topics instead of serving"
    )

    flink = command("flink", "print the Flink SQL job that takes over the join at scale", _flink)
    _add_option(flink, options.TASK)
    command("check", "validate a config, and each of its tasks")
    doctor = command(
        "doctor", "sample the topics, explain what will not join, and print a config that works", _doctor
    )
    _add_option(doctor, options.TASK)
    _add_rules_flags(command("rules", "print the Prometheus alerting rules", _rules))
    return parser


def _add_listen(parser: ArgumentParser) -> None:
    default = Address("127.0.0.1", PORT)
    advice = f"default: {default}, for this machine only; :{PORT} takes every interface"
    parser.add_argument("--listen", type=_address, default=default, metavar="HOST:PORT", help=advice)


def _add_state_dir(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--state-dir", type=Path, default=Path("state"), metavar="DIR", help="default: ./state"
    )


def _add_replay_flags(replay: ArgumentParser) -> None:
    _add_source_flags(replay)
    replay.add_argument("--json", action="store_true", help="print the report as JSON")
    replay.add_argument("--html", type=Path, metavar="OUT", help="also write the page, as one file")
    replay.add_argument(
        "--outcomes", type=Path, metavar="FILE", help="also write the joined rows, as .parquet or .csv"
    )
    _add_option(replay, options.AS_OF)


def _add_source_flags(parser: ArgumentParser) -> None:
    """What `config_of` and `source_of` read: the files, the period, the columns and the classes."""
    parser.add_argument(
        "predictions", type=Path, nargs="?", metavar="PREDICTIONS", help="a file, or - for standard input"
    )
    parser.add_argument(
        "labels",
        type=Path,
        nargs="*",
        default=[],
        metavar="LABELS",
        help="one file, or one for each source; omit if each row has its label",
    )
    parser.add_argument("--kafka", action="store_true", help="read the config's topics instead of files")
    _add_option(parser, options.TASK)
    for title, description, members in (
        ("period", "Adds the window `period`. TIME may be relative, as in -6h.", options.PERIOD),
        ("columns", "Each names a column or path, and overrides the config.", options.COLUMNS),
        ("values", None, options.VALUES),
        ("classes and join", None, options.CLASSES_AND_JOIN),
    ):
        group = parser.add_argument_group(title, description)
        for option in members:
            _add_option(group, option)


def _add_option(parser: _ActionsContainer, option: options.Option) -> None:
    """The value of one that overrides the config is stored under `config.` and its keyword."""
    dest = f"config.{option.keyword}" if option.keys else option.keyword
    parser.add_argument(option.flag, **{"dest": dest, "help": option.help, **option.parsing})


def _add_compare_flags(compare: ArgumentParser) -> None:
    compare.epilog = "Exits 0 for pass, 3 for worse and 4 for inconclusive."
    compare.add_argument("--baseline", required=True, metavar="MODEL[:VERSION]", help="the model to match")
    compare.add_argument("--candidate", required=True, metavar="MODEL[:VERSION]", help="the new model")
    compare.add_argument("--metric", default="f1", help="precision, recall, f1 (default) or accuracy")
    compare.add_argument("--margin", type=float, default=0.01, help="the loss to tolerate; default: 0.01")
    compare.add_argument("--each", metavar="FIELD", help="judge each value of this field; the worst decides")
    compare.add_argument("--json", action="store_true", help="print the comparison as JSON")
    compare.add_argument("--url", metavar="URL", help="ask a running service, instead of reading events")
    _add_source_flags(compare)
    _add_option(compare, options.AS_OF)


def _add_sample_flags(sample: ArgumentParser) -> None:
    sample.epilog = "It needs no labels. Add a `label` column, and give the file to `send` or `replay`."
    sample.add_argument("--budget", type=int, required=True, metavar="N", help="how many reviews to choose")
    sample.add_argument("--seed", type=int, help="the same seed and data give the same sample")
    _add_source_flags(sample)
    _add_option(sample, options.AS_OF)


def _add_send_flags(send: ArgumentParser) -> None:
    send.add_argument(
        "labels", type=Path, nargs="?", metavar="LABELS", help="a file, or - for standard input"
    )
    send.add_argument("--predictions", type=Path, metavar="FILE", help="send these, instead of labels")
    _add_option(send, options.TASK)
    send.add_argument("--dry-run", action="store_true", help="check the file and show a record; send nothing")
    send.add_argument("--source", metavar="TOPIC", help="which of the config's sources of labels to write")
    send.add_argument("--date-order", choices=options.DATE_ORDERS, help="how to read 01/02/2025")
    columns = send.add_argument_group("columns", "Each names a column of the file, not a path in the record.")
    columns.add_argument("--id", action="append", metavar="COLUMN", help="the id; once for each of its parts")
    for field in ("time", "label", "weight", "prediction", "score", "model"):
        columns.add_argument(f"--{field}", metavar="COLUMN", help=f"the {field}")
    columns.add_argument("--version-field", dest="version", metavar="COLUMN", help="the model's version")


def _add_rules_flags(rules: ArgumentParser) -> None:
    rules.add_argument("--runbook-url", default="", metavar="URL", help="link alerts to URL/docs/runbook.md")
    rules.add_argument(
        "--ignore-task", action="append", default=[], metavar="NAME", help="leave out a retired task"
    )


def _address(text: str) -> Address:
    try:
        return parse_address(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _set_up_logs(*, timestamps: bool) -> None:
    logging.Formatter.converter = time.gmtime
    layout = "%(asctime)s %(levelname)s %(message)s" if timestamps else "%(message)s"
    logging.basicConfig(level=logging.WARNING, format=layout, datefmt="%Y-%m-%dT%H:%M:%SZ")
    logging.getLogger("monitor").setLevel(logging.INFO)
