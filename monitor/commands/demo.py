"""`monitor demo`."""

import logging
import threading
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from monitor.addresses import Address
from monitor.commands.run import stop_on_signals
from monitor.config import load_config
from monitor.config.fleet import load_fleet
from monitor.errors import InputError
from monitor.outputs.status import task_query
from monitor.outputs.web import WebServer
from monitor.service import Fleet, Service, SteadyClock
from monitor.service.fleet import name_tasks_in_logs
from monitor.sources import simulator
from monitor.sources.kafka.libraries import KafkaWriter
from monitor.units import HOUR, SECOND, format_duration, wall_clock

log = logging.getLogger(__name__)


def main(args: Namespace) -> None:
    if args.config and not args.kafka:
        raise InputError("--config: the demo takes only its `kafka` section, so it goes with --kafka")
    stop = stop_on_signals()
    name_tasks_in_logs()
    log.info(
        "the spam filter degrades after %s, recovers %s later, and does so again every %s; Ctrl-C stops it",
        *map(format_duration, (simulator.HEALTHY_FOR, simulator.DEGRADED_FOR, simulator.CYCLE)),
    )
    if args.kafka:
        _feed(args.kafka, args.config, stop)
    else:
        _serve(args.listen, stop)


def _serve(listen: Address, stop: threading.Event) -> None:
    config = load_fleet({"tasks": [dict(scenario.config) for scenario in simulator.SCENARIOS]})
    with TemporaryDirectory(prefix="monitor-demo-") as scratch, closing(WebServer(listen)) as server:
        log.info(
            "open %s/%s for the spam filter's page", server.url, task_query(simulator.SPAM.config["name"])
        )
        log.info(
            "%s lists all %d tasks, and %s/metrics has them too", server.url, len(config.tasks), server.url
        )
        clock = SteadyClock()
        source = simulator.SimulatedSource(clock.now, simulator.SCENARIOS)
        fleet = Fleet.in_folder(config, Path(scratch), clock, reset=())
        Service(fleet, lambda _: source, server.publish, clock).run(stop)


def _feed(broker: Address, config: Path | None, stop: threading.Event) -> None:
    predictions, labels = simulator.PREDICTIONS.topic, simulator.LABELS.topic
    settings = load_config(config, overrides={"kafka": {"bootstrap_servers": str(broker)}}).kafka
    with closing(KafkaWriter(settings, [predictions, labels])) as writer:
        log.info("feeding the topics %s and %s on %s; `monitor run` reads them", predictions, labels, broker)
        traffic = simulator.Simulator(wall_clock(), history=HOUR // 6)
        while not stop.is_set():
            sent = traffic.until(wall_clock())
            for topic, values in ((predictions, sent.predictions), (labels, sent.labels)):
                for value in values:
                    writer.send(topic, value)
            stop.wait(250 / SECOND)
