"""Reading records with confluent-kafka, by way of the program in `worker.py`."""

import logging
import marshal
import os
import subprocess
import sys
from array import array
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from multiprocessing import Pipe
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from confluent_kafka import KafkaError

from monitor.config.kafka import Kafka
from monitor.events import Partition, Records
from monitor.packed import Packed
from monitor.sources.kafka.client import TIMEOUT, Client, CorruptBatch, OffsetsLost
from monitor.sources.kafka.confluent.cluster import Cluster, translated
from monitor.sources.kafka.confluent.properties import TOKEN_LEASE
from monitor.units import SECOND

log = logging.getLogger(__name__)

FALLBACK_SECONDS = 60.0
FIRST_FALLBACK_POLL = 1.0  # seconds, in which to find the leaders too
_LOST = (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION, KafkaError.OFFSET_OUT_OF_RANGE)
_DAMAGE = (
    KafkaError._BAD_MSG,
    KafkaError._BAD_COMPRESSION,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError.INVALID_MSG,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.UNKNOWN,
)
_SHARED_OPTIONS = ("client.id", "client.rack")  # the rest go by librdkafka's names
BUDGET = 160 << 20  # bytes
OWN_THREADS = 4  # librdkafka has these, and one for each broker
_PROGRAM = Path(__file__).with_name("worker.py")


class WorkerFailed(Exception):
    """It ran out of memory, or met something that librdkafka cannot read."""


class WorkerProcess:
    """A running `worker.py`. Making one and `poll` raise `WorkerFailed`, after which it must be closed."""

    def __init__(
        self,
        properties: Mapping[str, Any],
        offsets: Mapping[Partition, int],
        brokers: int,
        *,
        keys: bool,
        headers: bool,
    ) -> None:
        self._on_error, self._tokens = properties["error_cb"], properties.get("oauth_cb")
        self._asked = False
        job = {
            "properties": {name: value for name, value in properties.items() if not callable(value)},
            "offsets": [(*partition, offset) for partition, offset in offsets.items()],
            "keys": keys,
            "headers": headers,
            "token": self._token(),
            "budget": BUDGET,
            "threads": OWN_THREADS + brokers,
        }
        with _failures_translated():
            self._connection, theirs = Pipe()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", _PROGRAM],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,  # the library's words may hold secrets
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    start_new_session=True,  # a terminal's Ctrl-C is for the service to handle
                )
            self._send(job)

    def poll(self, timeout: float) -> list[tuple[Any, ...]]:
        """The events of `Worker.poll`."""
        with _failures_translated():
            if not self._asked:
                self._send((timeout, self._token()))
            if not self._connection.poll(timeout + TIMEOUT):
                raise WorkerFailed("it does not answer")
            events, errors, self._asked = marshal.loads(self._connection.recv_bytes())
            if self._asked:  # so that it gathers the next records while these are worked on
                self._send((timeout, self._token()))
        for code, text in errors:
            self._on_error(KafkaError(code, text))
        return list(events)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def _send(self, request: Any) -> None:
        self._connection.send_bytes(marshal.dumps(request))

    def _token(self) -> tuple[str, float, dict[str, str]] | None:
        if not self._tokens:
            return None
        token, _, _, extensions = self._tokens(None)
        return token, TOKEN_LEASE / SECOND, dict(extensions)


@contextmanager
def _failures_translated() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        raise WorkerFailed(
            f"it needed over {BUDGET >> 20} MiB, or met a damaged batch or a header name that is not UTF-8"
        ) from None
    except OSError as error:
        raise WorkerFailed(str(error)) from None


class ConfluentClient(Cluster):
    """Reads with librdkafka in a worker process. What that cannot read, kafka-python reads batch by batch."""

    def __init__(self, settings: Kafka, *, keys: bool, headers: bool) -> None:
        super().__init__(settings)
        brokers = self.brokers + len(settings.bootstrap_servers)
        self._start_worker = partial(
            WorkerProcess, self.properties, brokers=brokers, keys=keys, headers=headers
        )
        self._open_fallback = partial(_open_kafka_python, settings, keys=keys, headers=headers)
        self._worker: WorkerProcess | None = None
        self._fallback: Client | None = None
        self._fallback_until = 0.0
        self._positions: dict[Partition, int] = {}
        self._stopped: dict[Partition, int] = {}  # by this error, after which nothing can be believed

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self._stop_reading()
        self._positions = dict(offsets)

    def poll(self, timeout: float) -> list[Records | CorruptBatch]:
        self.faults.raise_refusal()
        if self._fallback and monotonic() > self._fallback_until:
            self._stop_reading()
        if not self._fallback:
            try:
                return self._poll_worker(timeout)
            except WorkerFailed as failure:
                log.warning("Reading with kafka-python for a minute, as librdkafka stopped: %s", failure)
            self._stop_reading()
            self._fallback, self._fallback_until = self._open_fallback(), monotonic() + FALLBACK_SECONDS
            self._fallback.assign(self._positions)
            timeout = FIRST_FALLBACK_POLL
        polled = self._fallback.poll(timeout)
        self._positions = self._fallback.positions()
        return polled

    def positions(self) -> dict[Partition, int]:
        return dict(self._positions)

    def serves(self, partition: Partition, offset: int) -> bool:
        with closing(self._open_fallback()) as client:
            return client.serves(partition, offset)

    def close(self) -> None:
        self._stop_reading()
        super().close()

    def _poll_worker(self, timeout: float) -> list[Records | CorruptBatch]:
        self._raise_for_stopped()  # only now, so that the records before the error were handed over
        self._worker = self._worker or self._start_worker(self._positions)
        polled: list[Records | CorruptBatch] = []
        for topic, number, code, content in self._worker.poll(timeout):
            partition = Partition(topic, number)
            # An event with no partition is about the group, which is not needed.
            if partition not in self._positions or partition in self._stopped:
                continue
            if code is None:
                records = _records(partition, *content)
                polled.append(records)
                self._positions[partition] = records.offsets[-1] + 1
            elif code == KafkaError._PARTITION_EOF:
                self._positions[partition] = max(self._positions[partition], content)
            else:
                self._stopped[partition] = code
        return polled

    def _raise_for_stopped(self) -> None:
        if lost := [at for at, code in self._stopped.items() if code in _LOST]:
            raise OffsetsLost(lost)
        for partition, code in self._stopped.items():
            if code in _DAMAGE:
                raise WorkerFailed(f"{partition.topic} partition {partition.number} may be damaged")
            raise translated(KafkaError(code))

    def _stop_reading(self) -> None:
        readers, self._worker, self._fallback = (self._worker, self._fallback), None, None
        self._stopped = {}
        for reader in readers:
            if reader:
                reader.close()


def _records(
    partition: Partition, offsets: Any, times: bytes, data: bytes, lengths: bytes, *envelope: Any
) -> Records:
    offsets = range(*offsets) if isinstance(offsets, tuple) else array("q", offsets)
    values = Packed(data, np.frombuffer(lengths, np.int64))
    return Records(partition, offsets, array("q", times), values, *envelope)


def _open_kafka_python(settings: Kafka, *, keys: bool, headers: bool) -> Client:
    from monitor.sources.kafka.kafka_python.clients import KafkaPythonClient

    options = {name: value for name, value in settings.options.items() if name in _SHARED_OPTIONS}
    return KafkaPythonClient(settings.model_copy(update={"options": options}), keys=keys, headers=headers)
