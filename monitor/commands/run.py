"""`monitor run`."""

import logging
import signal
import threading
from argparse import Namespace
from contextlib import ExitStack, closing

from monitor.config import load_config
from monitor.engine.checkpoint import StateFolder
from monitor.outputs.web import WebServer
from monitor.service import (
    SERVICE_LIMITS,
    Reloader,
    Service,
    ServiceLimits,
    SteadyClock,
    Task,
    collect_rarely,
    load_again,
    open_engine,
    reuse_memory,
)
from monitor.sources.kafka.reader import READER_LIMITS, ReaderLimits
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
    reloader = Reloader(lambda: load_again(args.config), clock.now)
    signal.signal(signal.SIGHUP, lambda *_: reloader.request())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGHUP, signal.SIGTERM))
    config = load_config(args.config)
    with ExitStack() as stack:
        folder = stack.enter_context(closing(StateFolder(args.state_dir)))
        server = stack.enter_context(closing(WebServer(args.listen, config.web)))
        task = Task(open_engine(config, folder, reset=args.reset_state, now=clock.now), config, clock)
        collect_rarely()
        log.info("serving on %s, with state in %s", server.url, folder.path)
        if server.address.host in ("127.0.0.1", "::1", "localhost"):
            log.info(
                "Only this machine can connect. To serve on every interface, pass --listen :%d, and consider "
                "a password under `web` in the config.",
                server.address.port,
            )
        source = KafkaSource(config.kafka, task.subscription(), reader_limits, clock.now)
        stack.callback(source.close)
        committer = stack.enter_context(closing(Committer(config.kafka, config.name)))
        Service(
            task,
            source,
            server.publish,
            config,
            clock,
            limits,
            reloader=reloader,
            on_checkpoint=committer.offer,
        ).run(stop)
    log.info("stopped")
