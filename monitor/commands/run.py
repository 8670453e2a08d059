"""`monitor run`."""

import logging
import resource
import signal
import threading
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from monitor.config.fleet import FleetConfig, load_fleet
from monitor.engine.checkpoint import StateFolder, task_folder
from monitor.errors import InputError
from monitor.outputs.web import WebServer
from monitor.service import (
    SERVICE_LIMITS,
    Fleet,
    Reloader,
    Service,
    ServiceLimits,
    SteadyClock,
    collect_rarely,
    load_again,
    reuse_memory,
)
from monitor.service.fleet import name_tasks_in_logs
from monitor.sources import Subscription
from monitor.sources.kafka.reader import READER_LIMITS, ReaderLimits
from monitor.sources.kafka.sharing import combined
from monitor.sources.kafka.source import Committer, KafkaSource

log = logging.getLogger(__name__)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # A handler may interrupt code that holds the lock of the event, so another thread must set it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def main(
    args: Namespace,
    clock: SteadyClock | None = None,
    limits: ServiceLimits = SERVICE_LIMITS,
    reader_limits: ReaderLimits = READER_LIMITS,
) -> None:
    clock = clock or SteadyClock()
    reuse_memory()
    stop = stop_on_signals()
    reloader = Reloader(lambda: load_again(args.config))
    signal.signal(signal.SIGHUP, lambda *_: reloader.request())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGHUP, signal.SIGTERM))
    config = load_fleet(args.config)
    kafka, reset = config.process.kafka, _tasks_to_reset(args, config)

    def open_source(subscriptions: Sequence[Subscription]) -> KafkaSource:
        return KafkaSource(
            kafka, combined(subscriptions), reader_limits.shared_by(len(subscriptions)), clock.now
        )

    with ExitStack() as stack:
        if config.listed:
            _prepare_for_many_tasks()
        else:  # a second process should hear of the folder in use, which matters more than the port
            StateFolder(task_folder(args.state_dir, *config.tasks, listed=False)).close()
        server = stack.enter_context(closing(WebServer(args.listen, config.process.web)))
        log.info("serving on %s, with state in %s", server.url, args.state_dir)
        if server.address.host in ("127.0.0.1", "::1", "localhost"):
            log.info(
                "Only this machine can connect. To serve on every interface, pass --listen :%d, and consider "
                "a password under `web` in the config.",
                server.address.port,
            )
        collect_rarely()
        committer = stack.enter_context(
            closing(Committer(kafka, "fleet" if config.listed else next(iter(config.tasks))))
        )
        fleet = Fleet.in_folder(config, args.state_dir, clock, reset)
        Service(
            fleet,
            open_source,
            server.publish,
            clock,
            limits,
            reloader=reloader,
            on_checkpoint=committer.offer,
        ).run(stop)
    log.info("stopped")


def _tasks_to_reset(args: Namespace, config: FleetConfig) -> list[str]:
    if args.task and not args.reset_state:
        raise InputError("--task names a task for --reset-state; the service always runs all of them")
    if unknown := sorted(set(args.task) - config.tasks.keys()):
        raise InputError(f"--task: the config has no sound task {unknown[0]!r}")
    return args.task or (list(config.tasks) if args.reset_state else [])


def _prepare_for_many_tasks() -> None:
    name_tasks_in_logs()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)  # each task keeps a few files open
    with suppress(ValueError):  # macOS refuses an unlimited number
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
