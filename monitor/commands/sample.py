"""`monitor sample`."""

import logging
import sys
from argparse import Namespace

import pyarrow as pa

from monitor.commands.replay import bounds_of, config_of, progress_bar, source_of
from monitor.config.model import Join
from monitor.outputs.csv_file import write_csv
from monitor.replay import parse_as_of
from monitor.sampling import sample_source
from monitor.units import format_duration, format_time, wall_clock

log = logging.getLogger(__name__)


def main(args: Namespace) -> None:
    config, bounds = config_of(args), bounds_of(args)
    source, as_of = source_of(args, config, needs_labels=False), parse_as_of(args.as_of)
    with progress_bar("Sampling") as on_progress:
        table = sample_source(
            config, source, args.budget, bounds, seed=args.seed, as_of=as_of, on_progress=on_progress
        )
    if args.kafka:
        _tell_deadline(config.join, min(table["timestamp"].cast(pa.int64()).to_pylist()))
    write_csv(sys.stdout.buffer, table.schema, [table])


def _tell_deadline(join: Join, oldest: int) -> None:
    accepted = join.retention - join.wait
    if oldest + accepted > wall_clock():
        log.info("a running service counts all these reviews until %s", format_time(oldest + accepted))
    else:
        log.warning(
            "a running service rejects the reviews of predictions older than %s as late; start the period "
            "later with --from, or raise join.wait",
            format_duration(accepted),
        )
