import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import timedelta, timezone
from typing import Any

import pytest

from monitor.decode import parse_time
from monitor.events import Partition, Records
from monitor.units import DAY, EPOCH, MAX_AHEAD
from tests.decode.feed import NOW, Feed

NEW_YEAR = [
    "2024-01-01T00:00:00.0000000Z",
    "2024-01-01T00:00:00.000999999Z",
    "2024-01-01T05:30:00+05:30",
    "2023-12-31T19:00:00-0500",
    "2024-01-01 00:00:00",
    "2024-01-01 01:00:00 +0100 CET",
    "2024-01-01",
    "2024/1/1 12:00 AM",
    "20240101T000000Z",
    "Mon, 01 Jan 2024 00:00:00 GMT",
    "January 1, 2024",
    "01/01/2024",
    "Mon Jan 01 00:00:00 UTC 2024",  # Java
    "Mon Jan 01 01:00:00 CET 2024",
    "Mon Jan 01 03:00:00 GMT+03:00 2024",
    "2024-01-01T01:00+01:00[Europe/Paris]",
    "2024-01-01T00:00Z[UTC]",
    "2024-01-01T00:00",
    "2024-01-01 00:00:00.0",
    "Jan 1, 2024, 12:00:00\u202fAM",
    "2023-12-31 18:00:00.000000001 -0600 CST m=+12.000000001",  # Go
    "2024-01-01 03:00:00 +0300 +03",
    "Mon Jan 01 2024 01:00:00 GMT+0100 (Mitteleuropäische Normalzeit)",  # JavaScript
    "1/1/2024, 12:00:00\u202fAM",
    "/Date(1704067200000+0100)/",  # .NET and PowerShell
    "1/1/2024 1:00:00 PM +13:00",
    "Monday, January 1, 2024 12:00:00 AM",
    "2024-01-01T00:00:00.000000+0000",  # polars
    "2024-01-01 00:00:00+00",  # databases
    "2024-01-01 00:00:00.000000 UTC",
    "2024-01-01-00.00.00.000000",
    "01-JAN-2024 12.00.00.000000 AM",
    "Jan  1 2024 12:00AM",
    "2024-01-01 03:00 GMT+3",
    "1704067200",
    1704067200,
    1704067200.0,
    1704067200000,
    1704067200000000,
    1704067200000000999,
    1.7040672e18,
]


def read(*values: Any) -> list[int]:
    events = Feed().labels(*({"id": "a", "label": 1, "timestamp": value} for value in values))
    return events.time.tolist() if events else []


@pytest.fixture
def far_from_utc(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("far_from_utc")
def test_spellings_of_one_instant_agree_alone_and_together() -> None:
    assert read(*NEW_YEAR) == [NOW] * len(NEW_YEAR)
    for value in NEW_YEAR:
        assert read(value) == [NOW] == [parse_time(str(value))], value


def test_whole_columns_are_read_to_the_millisecond() -> None:
    rng = random.Random(1)
    instants = [rng.randrange(10**12, NOW) for _ in range(2000)]
    zones = [timezone(timedelta(minutes=rng.randrange(-720, 720))) for _ in instants]
    moments = [
        (EPOCH + timedelta(milliseconds=t)).astimezone(z) for t, z in zip(instants, zones, strict=True)
    ]
    assert read(*(moment.isoformat() for moment in moments)) == instants
    assert read(*(instant / 1000 for instant in instants)) == instants
    assert read(*(str(instant / 1000) for instant in instants)) == instants


@pytest.mark.parametrize(
    "value",
    [
        *("01/02/2023", "1/2/23", 2023, "2023", 20230101, "20230101", 202301011200, 45000.5),
        *("2023-02-30", "2023-01-01T25:00:00Z", "2023-01-01+05:30", "2023-01-01 10:00 EST"),
        *("March 14", "March 2023", "14 Mar 23", "14 Mar 0023", "Dec 10 at 2015", "1 2 2023", "2023-13-02"),
        *("2023-01-01 10:00 IST", "Sun Jan 01 10:00:00 CST 2023", "2023-01-01 10:00 Europe/Paris", "10:00"),
        *([2023, 13, 1], [2023, 1, 1, 0], {"seconds": 1.5}, {"seconds": 5, "minutes": 1}, "2023-01-01\0"),
        *("1899-12-31", "0001-01-01T00:00:00Z", -(10**10), 10**30, float("nan"), True, [1], "soon"),
    ],
)
def test_doubtful_times_are_refused(value: Any) -> None:
    feed = Feed()
    assert feed.labels({"id": "a", "label": 1, "timestamp": value}) is None
    assert feed.rejected == {"bad_time": 1}
    with pytest.raises(ValueError, match=r"ISO 8601|calendar|1900|too large"):
        parse_time(value if isinstance(value, str) else json.dumps(value))


@pytest.mark.parametrize(
    "value",
    [
        [2023, 3, 14, 9, 10, 5, 120_000_000],
        {"epochSecond": 1678785005, "nano": 120_000_000},
        {"seconds": "1678785005", "nanos": 120_000_000},
        {
            "date": {"year": 2023, "month": 3, "day": 14},
            "time": {"hour": 9, "minute": 10, "second": 5, "nano": 120_000_000},
        },
    ],
)
def test_times_in_parts(value: Any) -> None:
    assert read(value, [2024, 1, 1], [2024, 1, 1, 0, 0], {"seconds": 2024}) == [
        1678785005120,
        NOW,
        NOW,
        2024000,
    ]


@pytest.mark.parametrize(
    "form",
    [
        "%a %b %d %H:%M:%S %z %Y",
        "%b %-d, %Y, %-I:%M:%S %p %z",
        "%d/%m/%Y %H:%M:%S%z",
        "%-m/%-d/%Y %-I:%M:%S %p %z",
        "%Y%m%dT%H%M%S%z",
    ],
)
def test_columns_of_other_spellings(form: str) -> None:
    rng = random.Random(2)
    instants = [rng.randrange(10**9, NOW // 1000) * 1000 for _ in range(200)]
    zones = (timezone(timedelta(minutes=rng.randrange(-720, 720))) for _ in instants)
    texts = [(EPOCH + timedelta(milliseconds=t)).astimezone(next(zones)).strftime(form) for t in instants]
    assert read(*texts) == instants


def test_a_null_marker_is_a_missing_time() -> None:
    assert read("\\N", "NULL", "NA", "NaT", "", "2023-12-31") == [NOW] * 5 + [NOW - DAY]


@pytest.mark.parametrize(
    ("order", "value", "cause"),
    [
        (None, "01/02/2023", "`date_order` decides"),
        ("day_first", "02/13/2023", "contradicts `date_order: day_first`"),
        ("month_first", "13.02.2023", "contradicts `date_order: month_first`"),
        (None, "2023-01-01 10:00 BST", "names the zone BST"),
    ],
)
def test_a_rejection_names_its_cause(order: str | None, value: str, cause: str) -> None:
    feed = Feed(labels={"date_order": order})
    assert feed.labels({"id": "a", "label": 1, "timestamp": value}) is None
    assert cause in "".join(feed.intake.explain())


def test_iso_times_load_no_parser() -> None:
    code = "import sys, monitor.decode as d; d.parse_time('2024-01-01'); print('dateutil' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_small_epoch_seconds_are_times() -> None:
    assert read(0, 2000, 3600) == [0, 2_000_000, 3_600_000]


def test_other_dates_of_a_field_settle_the_order_of_day_and_month() -> None:
    assert read("01/02/2023", "13/02/2023")[0] == parse_time("2023-02-01")
    assert read("01/02/2023", "02/13/2023")[0] == parse_time("2023-01-02")
    assert read("01/02/2023", "02/13/2023", "13/02/2023") == [parse_time("2023-02-13")] * 2


def test_only_events_well_ahead_of_the_clock_are_rejected() -> None:
    feed = Feed()
    times = [NOW - DAY, NOW + DAY, NOW + MAX_AHEAD, NOW + MAX_AHEAD + 1]
    events = feed.labels(*({"id": "a", "label": 1, "timestamp": t} for t in times))
    assert events.time.tolist() == [NOW - DAY, NOW + MAX_AHEAD]
    assert feed.rejected == {"future": 2}


def test_the_record_time_stands_in_for_a_missing_field() -> None:
    feed = Feed()
    label = {"id": "a", "label": 1}
    events = feed.labels(label, label | {"timestamp": NOW}, label, timestamps=[2024, 5, -1])
    assert events.time.tolist() == [2024, NOW]
    assert feed.rejected == {"bad_time": 1}


def test_a_record_lends_its_time_across_gaps_in_the_offsets():
    feed, label = Feed(), b'{"id": 1, "label": 1}'
    values, stamps = [None, label, b"{", label, label], [1, NOW - 5, 2, 2**62, NOW]
    records = Records(Partition("labels", 0), [3, 4, 9, 20, 21], stamps, values)
    [labels] = feed.decoder.decode_records(records, now=NOW)
    assert labels.time.tolist() == [NOW - 5, NOW]
    assert feed.intake.explain()[1].endswith("offset 20: the record's own time is after the year 9999")
