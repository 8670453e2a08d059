"""Turning one partition's share of a fetch response into columns, in place of kafka-python's parser.

The library still frames and checks the batches, and moves the position.
"""

import gzip
import io
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import copy
from itertools import groupby
from typing import Any

import cramjam
import lz4.frame
import zstandard
from kafka import errors

from monitor.events import Partition, Records
from monitor.sources.kafka.client import ATTEMPTS, CorruptBatch
from monitor.sources.kafka.kafka_python.record_parser import RawBatch, parse, record_bounds

UNIT = 1024  # decompressed bytes that count as one against `max_poll_records`
MAX_BATCH_BYTES = 64 << 20
MAX_BATCH_RECORDS = 1_000_000
_CHUNK = 1 << 18
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\x00", 16
_KNOWN_CODECS = range(5)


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
        except Exception as error:  # each codec has errors of its own
            if isinstance(error, errors.UnsupportedCodecError) and batch.compression_type in _KNOWN_CODECS:
                raise  # the batch is sound, and a library is missing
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
        data, by_broker = (
            _decompressed(batch, self._max_batch_bytes),
            batch.timestamp_type == batch.LOG_APPEND_TIME,
        )
        bounds = record_bounds(data, batch.records_count)
        self.bytes_read += len(data)
        time = batch.max_timestamp if by_broker else batch.first_timestamp
        return RawBatch(data, bounds, batch.base_offset, time, by_broker), batch.next_offset

    def _read_legacy(self, batch: Any) -> tuple[Records, int]:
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
    """The bytes of a version 2 batch's records. Raises `ValueError`, or a codec's own error.

    The library's own functions would decompress without a limit.
    """
    if batch.records_count > MAX_BATCH_RECORDS:
        raise ValueError(
            f"it has more than {MAX_BATCH_RECORDS:,} records; make the producer's batches smaller"
        )
    body = bytes(memoryview(batch._buffer)[batch._pos :])
    if batch.compression_type == batch.CODEC_NONE:
        return body
    batch._assert_has_codec(batch.compression_type)
    whole = io.BytesIO()
    for chunk in _CODECS[batch.compression_type](body, max_bytes):
        whole.write(chunk)
        _check_size(whole.tell(), max_bytes)
    return whole.getvalue()


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise ValueError(
            f"it decompresses to more than {max_bytes >> 20} MiB; make the producer's batches smaller"
        )


def _chunks(stream: Any) -> Iterator[bytes]:
    with stream:
        while chunk := stream.read(_CHUNK):
            yield chunk


def _gzip(body: bytes, _: int) -> Iterator[bytes]:
    return _chunks(gzip.GzipFile(fileobj=io.BytesIO(body)))


def _snappy(body: bytes, max_bytes: int) -> Iterator[Any]:
    for block in _xerial_blocks(body) if body.startswith(_XERIAL_MAGIC) else [body]:
        _check_size(cramjam.snappy.decompress_raw_len(block), max_bytes)  # a block comes out whole
        yield cramjam.snappy.decompress_raw(block)


def _xerial_blocks(body: bytes) -> Iterator[bytes]:
    """Java's producer puts each block after its length."""
    at = _XERIAL_HEADER_BYTES
    while at < len(body):
        (size,) = struct.unpack_from(">I", body, at)
        yield body[at + 4 : at + 4 + size]
        at += 4 + size


def _lz4(body: bytes, _: int) -> Iterator[bytes]:
    frame = lz4.frame.LZ4FrameDecompressor()
    yield frame.decompress(body, _CHUNK)
    while not frame.eof:
        chunk = frame.decompress(b"", _CHUNK)
        if not chunk and not frame.eof:
            raise ValueError("its lz4 frame is cut short")
        yield chunk


def _zstd(body: bytes, _: int) -> Iterator[bytes]:
    return _chunks(zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True))


_CODECS: dict[int, Callable[[bytes, int], Iterator[bytes]]] = {1: _gzip, 2: _snappy, 3: _lz4, 4: _zstd}
