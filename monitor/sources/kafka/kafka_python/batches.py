"""Turning one partition's share of a fetch response into columns, in place of kafka-python's parser.

The library still frames and checks the batches, and moves the position.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from itertools import groupby
from typing import Any

from monitor.events import Partition, Records
from monitor.sources.kafka.client import ATTEMPTS, CorruptBatch
from monitor.sources.kafka.kafka_python import codecs
from monitor.sources.kafka.kafka_python.record_parser import RawBatch, parse, record_bounds

UNIT = 1024  # decompressed bytes that count as one against `max_poll_records`
MAX_BATCH_BYTES = 64 << 20
MAX_BATCH_RECORDS = 1_000_000


class FailedFetches:
    """Counts a partition's failures across fetches, to decide when to give up on a batch."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._position = -1
        self._attempts = 0
        self._reported = -1

    def persists(self, position: int) -> bool:
        """Note a failure, and say whether enough fetches have met it."""
        self._attempts = self._attempts + 1 if position == self._position else 1
        self._position = position
        return self._attempts >= ATTEMPTS

    def skip(self, batch: Any, position: int, end: int | None, fault: str) -> tuple[int, CorruptBatch | None]:
        """Where to go on from, and the loss unless it is known already. `end` is the next batch's start.

        The header may be damaged too, so it is believed only as far as two of its fields agree.
        Stopping short merely brings the same batch again; going too far would lose sound records.
        """
        base = position if batch is None else batch.base_offset
        count = span = 1
        if batch is not None and batch.magic >= 2:
            count, span = batch.records_count, batch.last_offset_delta + 1
        if end is None:
            end = max(base + min(count, span), position + 1)
        if base == self._reported:
            return end, None
        self._reported, start = base, max(base, position)
        return end, CorruptBatch(self._partition, start, max(0, min(count, end - start)), fault)


class PartitionBatches:
    """Stands in for `Fetcher.PartitionRecords`, whose public names it keeps. Reads committed records only."""

    def __init__(
        self,
        fetch_offset: int,
        topic_partition: Any,
        batches: Any,
        aborted_transactions: Iterable[Any] | None,
        on_drain: Callable[["PartitionBatches"], None],
        failures: FailedFetches,
        *,
        keys: bool,
        headers: bool,
        max_batch_bytes: int = MAX_BATCH_BYTES,
    ) -> None:
        self.topic_partition = topic_partition
        self.next_fetch_offset = fetch_offset
        self.leader_epoch = -1
        self.bytes_read = 0
        self._batches = batches
        self._on_drain = on_drain
        self._keys, self._headers = keys, headers
        self._failures = failures
        self._max_batch_bytes = max_batch_bytes
        self._aborts_ahead = sorted(
            ((aborted.first_offset, aborted.producer_id) for aborted in aborted_transactions or ()),
            reverse=True,
        )
        self._aborting: set[int] = set()

    def __bool__(self) -> bool:
        return self._batches is not None

    def drain(self) -> None:
        if self:
            self._batches = None
            self._on_drain(self)

    def take(self, units: int) -> list[Records | CorruptBatch | None]:
        """Whole batches up to about `units`. The library budgets by length, so None pads out the rest."""
        partition, start, before = Partition(*self.topic_partition), self.next_fetch_offset, self.bytes_read
        taken: list[Records | CorruptBatch | None] = []
        contents: Iterator[Any] = self._read_until(before + units * UNIT)
        for kind, run in groupby(contents, type):
            if kind is RawBatch:
                taken += parse(list(run), partition, start, keys=self._keys, headers=self._headers)
            else:
                taken += run
        return taken + [None] * ((self.bytes_read - before) // UNIT - len(taken))

    def _read_until(self, bytes_read: int) -> Iterator[RawBatch | Records | CorruptBatch]:
        while self and self.bytes_read < bytes_read:
            if not self._batches.has_next():
                self.drain()
            elif content := self._read_next():
                yield content

    def _read_next(self) -> RawBatch | Records | CorruptBatch | None:
        batch: Any = None
        try:
            batch = self._batches.next_batch()
            if not batch.validate_crc():
                raise ValueError("its checksum is wrong")
            content, end = self._read(batch) if batch.magic >= 2 else self._read_legacy(batch)
        except Exception as error:  # damage can fail any step, each with an error of its own
            return self._give_way(batch, str(error) or repr(error))
        if end <= self.next_fetch_offset:
            return None
        self.next_fetch_offset = end
        self.leader_epoch = batch.leader_epoch if batch.magic >= 2 else -1
        return content

    def _read(self, batch: Any) -> tuple[RawBatch | None, int]:
        if batch.attributes & (batch.TRANSACTIONAL_MASK | batch.CONTROL_MASK) and self._is_hidden(batch):
            self.bytes_read += batch.size_in_bytes
            return None, batch.next_offset
        data = _decompressed(batch, self._max_batch_bytes)
        by_broker = batch.timestamp_type == batch.LOG_APPEND_TIME
        bounds = record_bounds(data, batch.records_count)
        self.bytes_read += len(data)
        time = batch.max_timestamp if by_broker else batch.first_timestamp
        return RawBatch(data, bounds, batch.base_offset, time, by_broker), batch.next_offset

    def _read_legacy(self, batch: Any) -> tuple[Records, int]:
        if batch.compression_type:
            _decompress_legacy(batch, self._max_batch_bytes)
        every = list(batch)
        if not all(record.validate_crc() for record in every):
            raise ValueError("a record's checksum is wrong")
        self.bytes_read += sum(record.size_in_bytes for record in every)
        wanted = [record for record in every if record.offset >= self.next_fetch_offset]
        records = Records(
            Partition(*self.topic_partition),
            [record.offset for record in wanted],
            [-1 if record.timestamp is None else record.timestamp for record in wanted],
            [record.value for record in wanted],
            [record.key for record in wanted] if self._keys else None,
            [[] for _ in wanted] if self._headers else None,
        )
        return records, every[-1].offset + 1

    def _is_hidden(self, batch: Any) -> bool:
        """Whether it is a transaction's marker, or part of an aborted one."""
        while self._aborts_ahead and self._aborts_ahead[-1][0] <= batch.last_offset:
            self._aborting.add(self._aborts_ahead.pop()[1])
        if batch.is_control_batch:
            self._aborting.discard(batch.producer_id)
            return True
        return batch.producer_id in self._aborting

    def _give_way(self, batch: Any, fault: str) -> CorruptBatch | None:
        position, end = self.next_fetch_offset, _next_sound_offset(self._batches)
        if end is not None and end <= position:
            return None  # skipped before; its damaged header has made the broker send it again
        # Fetch afresh even after a skip: it may have been the marker that ends an aborted transaction.
        self.drain()
        if not self._failures.persists(position):
            return None
        self.next_fetch_offset, lost = self._failures.skip(batch, position, end, fault)
        self.leader_epoch = -1  # an older epoch with this offset would look like a truncated log
        return lost


def _next_sound_offset(batches: Any) -> int | None:
    """Where the next batch begins, if it has come and can be believed. It is left unread."""
    with suppress(Exception):
        batch = copy(batches).next_batch()
        if batch and batch.magic >= 2 and batch.validate_crc():
            return int(batch.base_offset)
    return None


def _decompressed(batch: Any, max_bytes: int) -> bytes:
    """The bytes of a version 2 batch's records. Raises `ValueError`, or a codec's own error."""
    if batch.records_count > MAX_BATCH_RECORDS:
        raise ValueError(
            f"it has more than {MAX_BATCH_RECORDS:,} records; make the producer's batches smaller"
        )
    body = bytes(memoryview(batch._buffer)[batch._pos :])
    if batch.compression_type == batch.CODEC_NONE:
        return body
    return codecs.decompress(batch.compression_type, body, max_bytes)


def _decompress_legacy(batch: Any, max_bytes: int) -> None:
    """Leaves a batch of version 0 or 1 as the library would, which then reads its records."""
    _, body = batch._read_key_value(batch.KEY_OFFSET_V1 if batch.magic else batch.KEY_OFFSET_V0)
    if batch.magic == 0 and batch.compression_type == codecs.LZ4:
        body = codecs.with_lz4_checksum_mended(body)
    batch._buffer = memoryview(codecs.decompress(batch.compression_type, body, max_bytes))
    batch._decompressed = True
