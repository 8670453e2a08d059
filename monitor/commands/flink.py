"""`monitor flink`."""

import logging
from argparse import Namespace

from monitor.config import load_config
from monitor.flink import flink_job
from monitor.flink.job import UNLISTED_CLASSES, drops_unlisted_classes

log = logging.getLogger(__name__)


def main(args: Namespace) -> None:
    config = load_config(args.config)
    print(flink_job(config), end="")
    if drops_unlisted_classes(config):
        log.warning("%s", UNLISTED_CLASSES)
