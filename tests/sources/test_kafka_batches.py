"""Our reading of fetched bytes, against kafka-python's own and under damage."""

import random
from functools import partial
from itertools import product
from types import SimpleNamespace

import pytest
from kafka import TopicPartition, codec
from kafka.consumer.fetcher import Fetcher
from kafka.protocol.consumer import IsolationLevel
from kafka.record import MemoryRecords
from kafka.record.legacy_records import LegacyRecordBatchBuilder

from monitor.events import Partition, Records
from monitor.sources.kafka.client import ATTEMPTS, CorruptBatch
from monitor.sources.kafka.kafka_python.batches import UNIT, FailedFetches, PartitionBatches
from tests.sources import batches
from tests.sources.batches import build, marker, plain, put, sealed

ONLY = Partition("events", 0)
THEIRS = TopicPartition(*ONLY)


class Fetching:
    """One client's state across fetches."""

    def __init__(self, position: int = 0, wanted: bool = True, **limits: int) -> None:
        self.position, self.rows, self.lost = position, [], []
        self._options, self._failures = {"keys": wanted, "headers": wanted, **limits}, FailedFetches(ONLY)

    def open(self, data: bytes, aborted: list | None = None) -> PartitionBatches:
        records = MemoryRecords(data)
        return PartitionBatches(
            self.position, THEIRS, records, aborted, bool, self._failures, **self._options
        )

    def fetch(self, data: bytes, aborted: list | None = None, times: int = 1) -> "Fetching":
        for _ in range(times):
            part = self.open(data, aborted)
            while part:
                for item in part.take(1):
                    if isinstance(item, Records):
                        columns = (item.offsets, item.timestamps, item.values, item.keys, item.headers)
                        self.rows += zip(*filter(None, columns), strict=True)
                    elif item:
                        self.lost.append(item)
            self.position, self.epoch = part.next_fetch_offset, part.leader_epoch
        return self

    @property
    def values(self) -> list[bytes | None]:
        return [row[2] for row in self.rows]


def abort(producer: int, offset: int) -> SimpleNamespace:
    return SimpleNamespace(producer_id=producer, first_offset=offset)


def random_rows(rng: random.Random) -> list[tuple]:
    def blob() -> bytes | None:
        size = rng.choice([None, 0, 1, 57, 63, 64, 125, rng.randrange(300), rng.choice([8191, 8192, 70_000])])
        return None if size is None else (rng.randbytes(50) * (size // 50 + 1))[:size]

    def step() -> int:
        return rng.choice([1, 1, 1, 63, 64, 8191, 8192, 1 << 21])

    rows, offset = [], -1
    for _ in range(rng.randint(1, 8)):
        offset += step()
        time = (1 << 41) + rng.choice([0, 1, -1]) * rng.choice([step(), 1 << 40])
        headers = [(rng.choice(["", "id", "é" * 40]), blob()) for _ in range(rng.choice([0, 0, 1, 3]))]
        rows.append((offset, time, blob(), blob(), headers))
    return rows


def random_log(rng: random.Random) -> tuple[bytes, list, int]:
    """A response, its aborted transactions, and an offset within its first batch."""
    log, aborted, begun, ends = [], [], {}, [rng.choice([0, 1 << 40])]
    for _ in range(rng.randint(1, 12)):
        base, producer = ends[-1] + rng.choice([0, 0, 5]), rng.choice([-1, 1, 2])
        if producer in begun and rng.random() < 0.6:
            commit, first = rng.random() < 0.5, begun.pop(producer)
            aborted += [] if commit else [abort(producer, first)]
            log.append(marker(base, producer, commit))
            ends.append(base + 1)
            continue
        rows = random_rows(rng) if rng.random() < 0.9 else []
        span, flags = (
            (rows[-1][0] if rows else 0) + rng.choice([1, 4]),
            rng.choice([0, batches.LOG_APPEND_TIME]),
        )
        if producer > 0:
            begun.setdefault(producer, base)
            flags |= batches.TRANSACTIONAL
        log.append(build(base, rows, rng.randrange(5) if rows else 0, flags, producer, span))
        ends.append(base + span)
    cut_short = plain(ends[-1], b"partial")[: rng.randrange(70)]
    return b"".join(log) + cut_short, aborted, rng.choice([ends[0], rng.randrange(ends[0], ends[1])])


@pytest.mark.parametrize("wanted", [False, True])
def test_random_logs_read_as_the_library_reads_them(wanted: bool) -> None:
    for seed in range(300):
        data, aborted, start = random_log(random.Random(seed))
        theirs = Fetcher.PartitionRecords(
            start,
            THEIRS,
            MemoryRecords(data),
            isolation_level=IsolationLevel.READ_COMMITTED,
            aborted_transactions=aborted,
        )
        rows = [(row.offset, row.timestamp, row.value, row.key, row.headers) for row in theirs.take()]
        ours = Fetching(start, wanted).fetch(data, aborted)
        assert ours.rows == [row if wanted else row[:3] for row in rows], seed
        assert (ours.position, ours.epoch) == (theirs.next_fetch_offset, theirs.leader_epoch), seed


@pytest.mark.parametrize(("magic", "compression", "time"), [(0, 0, -1), (1, 0, 5), (1, 1, 5)])
def test_old_formats_are_read(magic: int, compression: int, time: int) -> None:
    builder = LegacyRecordBatchBuilder(magic, compression, 1 << 20)
    for offset in range(3):
        builder.append(offset, 5, b"k", b"%d" % offset)
    data = put(builder.build(), 0, ">q", 2 if compression else 0)
    fetching = Fetching(1).fetch(data + plain(3, b"new"))
    assert fetching.rows == [
        (1, time, b"1", b"k", []),
        (2, time, b"2", b"k", []),
        (3, 1000, b"new", None, []),
    ]


def test_a_take_is_bounded_by_decompressed_size() -> None:
    data = b"".join(plain(offset, bytes(10 * UNIT), codec=4) for offset in range(9))
    taken = Fetching().open(data).take(25)
    assert (list(taken[0].offsets), len(taken)) == ([0, 1, 2], 30)


def test_an_overflowing_time_wraps_as_on_the_broker() -> None:
    batch = build(0, [(0, 0, None, b"a", []), (1, 1, None, b"b", [])])
    rows = Fetching().fetch(sealed(put(batch, batches.FIRST_TIME, ">q", 2**63 - 1))).rows
    assert [row[1] for row in rows] == [2**63 - 1, -(2**63)]


def test_a_malformed_header_leaves_the_record_and_earlier_headers() -> None:
    batch = build(0, [(0, 0, None, b"a", [("id", b"1"), ("odd", b"2")])])
    assert Fetching().fetch(sealed(put(batch, len(batch) - 2, "B", 100))).rows == [
        (0, 0, b"a", None, [("id", b"1")])
    ]


@pytest.mark.parametrize("size", [4, 126])
def test_a_value_that_runs_past_its_record_costs_only_its_batch(size: int) -> None:
    batch = plain(1, b"a")
    bad = sealed(put(batch, len(batch) - 3, "B", size))
    fetching = Fetching().fetch(plain(0, b"before") + bad + plain(2, b"after"))
    assert fetching.values == [b"before", b"after"]
    assert fetching.lost == [CorruptBatch(ONLY, 1, 1, "a record is longer than it says")]


def test_damage_that_passes_costs_nothing() -> None:
    batch = plain(0, b"a")
    fetching = Fetching().fetch(batches.flip_a_bit(batch), times=ATTEMPTS - 1).fetch(batch)
    assert (fetching.values, fetching.lost) == ([b"a"], [])


@pytest.mark.parametrize("compression", range(5))
def test_no_damaged_byte_stalls_or_costs_another_batch(compression: int) -> None:
    before, batch, after = (
        plain(0, b"before"),
        plain(1, *[b"x" * 90] * 3, codec=compression),
        plain(4, b"after"),
    )
    damaged = [put(batch, at, "B", batch[at] ^ 0x81) for at in range(batches.CRC, len(batch))]
    damaged += [sealed(batch[:-9]), sealed(put(batch, batches.ATTRIBUTES, ">h", 7))]
    damaged += [sealed(put(batch, batches.COUNT, ">i", 4))]
    for bad in damaged:
        fetching = Fetching().fetch(before + bad + after).fetch(bad + after, times=ATTEMPTS)
        assert (fetching.values, fetching.position) == ([b"before", b"after"], 5)
        assert [lost.offset for lost in fetching.lost] == [1]


def test_a_compacted_batch_is_reported_once() -> None:
    bad = batches.flip_a_bit(plain(0, b"a", b"b", span=10))
    fetching = Fetching().fetch(bad, times=ATTEMPTS).fetch(bad + plain(10, b"after"), times=ATTEMPTS + 1)
    assert fetching.lost == [CorruptBatch(ONLY, 0, 2, "its checksum is wrong")]
    assert fetching.values == [b"after"]


def test_a_damaged_abort_marker_does_not_hide_the_next_transaction() -> None:
    transaction = partial(plain, flags=batches.TRANSACTIONAL, producer=1)
    rest = transaction(2, b"committed") + marker(3, 1, commit=True)
    data = transaction(0, b"aborted") + batches.flip_a_bit(marker(1, 1, commit=False)) + rest
    fetching = Fetching().fetch(data, [abort(1, 0)], times=ATTEMPTS)
    assert (fetching.position, fetching.epoch) == (2, -1)
    assert fetching.fetch(rest).values == [b"committed"]


@pytest.mark.parametrize(("magic", "compression"), [*product((0, 1), (1, 2, 3)), *product([2], (1, 2, 3, 4))])
def test_every_codec_is_read_without_kafka_pythons_libraries(magic, compression, monkeypatch) -> None:
    value = b"spam " * 30_000  # several blocks of snappy and of lz4
    if magic == 2:
        data = plain(0, value, codec=compression)
    else:
        builder = LegacyRecordBatchBuilder(magic, compression, 1 << 20)
        builder.append(0, 5, None, value)
        data = bytes(builder.build())
    assert len(data) < len(value)
    for library in ("gzip", "snappy", "lz4", "zstd"):
        monkeypatch.setattr(codec, f"has_{library}", lambda: False)
    assert Fetching().fetch(data).values == [value]
    limited = Fetching(max_batch_bytes=len(value) - 1).fetch(data, times=ATTEMPTS)
    assert ["decompresses to more" in lost.fault for lost in limited.lost] == [True]


@pytest.mark.parametrize("compression", range(1, 5))
def test_no_codec_decompresses_past_the_limit(compression: int) -> None:
    fits, too_large = bytes(900_000), plain(1, bytes(1 << 20), codec=compression)
    data = plain(0, fits, codec=compression) + too_large + plain(2, b"after")
    fetching = Fetching(max_batch_bytes=1 << 20).fetch(data, times=ATTEMPTS).fetch(plain(2, b"after"))
    assert fetching.values == [fits, b"after"]
    assert [(lost.offset, "decompresses to more" in lost.fault) for lost in fetching.lost] == [(1, True)]
