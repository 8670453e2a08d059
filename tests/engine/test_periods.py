"""Any period equals the oracle's, live and in a replay, through corrections and crashes."""

import json
import random
from collections import Counter

import numpy as np
import pytest

from monitor.decode import parse_time
from monitor.engine.counts.tally import Tally
from monitor.engine.limits import EngineLimits
from monitor.outputs.report import build_report, parse_bounds, report_json, with_period
from monitor.outputs.report.periods import build_history
from monitor.outputs.status import Reading, Status
from monitor.units import DAY, HOUR, MINUTE, format_time
from tests import oracle
from tests.driver import START, cells, columns, confusion, pairs, replayed, row_of
from tests.oracle import L, P

JOINS = [
    {},
    {"settle": "after_wait"},
    *({"settle": "after_wait", "unlabelled": mode} for mode in ("negative", "served")),
]


SMALL_BLOCKS = EngineLimits(block_cells=40)


def period_of(snapshot, start=None, stop=None):
    bounds = parse_bounds(*(format_time(t) if isinstance(t, int) else t for t in (start, stop)))
    return json.loads(report_json(build_report(with_period(Status(snapshot, Reading()), bounds))))


def covered(report):
    return parse_time(report["period"]["from"]), parse_time(report["period"]["to"])


def traffic(rng):
    """Nine hours of it, in which most ids are labelled and many are corrected."""
    for n in range(150):
        time, score = START + rng.randrange(9 * HOUR), rng.choice([0.25, 0.75, float("nan")])
        for place, model in enumerate(rng.choice(["a", "b", "ab"])):
            yield P(str(n), time, rng.randrange(2), model, "", score, (rng.choice("xy"),), place)
        for place in range(rng.choice([0, 1, 1, 2, 3])):
            yield L(str(n), time + rng.randrange(-HOUR, 2 * HOUR), rng.randrange(2), place)


def check_period(rng, snapshot, events, join):
    asked = sorted(START + rng.randrange(-HOUR, 13 * HOUR) for _ in range(2))
    report = period_of(snapshot, *asked)
    start, stop = covered(report)
    expected, scored = Counter(), Counter()
    # Where minutes are no longer kept, silence counts by whole hours.
    hour = (snapshot.watermark + 1 - 2 * HOUR) // HOUR * HOUR
    step = MINUTE if hour >= snapshot.history.scores.minutes.start else HOUR
    for p, truth in oracle.in_period(events, start, stop, snapshot.watermark, step, wait=2 * HOUR, **join):
        expected.update([(p.model, values, oracle.CELLS[p.value, truth]) for values in ((), p.segment)])
        scored[p.model, truth] += p.score >= 0.5
    found = {
        (row["model"], tuple(row["segment"].values()), cell): row[cell]
        for row in report["series"]
        for cell in oracle.CELLS.values()
        if row["window"] == "period" and row[cell]
    }
    assert found == expected
    halfway = [(row["model"], row["points"][50]) for row in report["curves"] if row["window"] == "period"]
    assert (
        +Counter({(m, truth): at[c] for m, at in halfway for truth, c in ((1, "tp"), (0, "fp"))}) == +scored
    )

    bounds = parse_bounds(*map(format_time, asked))
    history = build_history(snapshot, bounds, rng.choice(["1m", "7m", "1h", "90m", "3h", None]), None)
    steps = Counter()
    for row in history.series:
        for point in row.points:
            steps.update({(row.model, (), cell): getattr(point, cell) for cell in oracle.CELLS.values()})
    assert +steps == {key: count for key, count in expected.items() if not key[1]}
    return asked, (start, stop)


@pytest.mark.parametrize("seed", range(16))
def test_a_live_period_equals_the_oracle(seed, drive):
    rng, join = random.Random(seed), JOINS[seed % 4]
    history = {"by_minute": ["0s", "2h", "150m", "1d"][seed // 4], "by_hour": rng.choice(["6h", "1d"])}
    driver = drive(
        limits=SMALL_BLOCKS, segments=["s"], join=join | {"wait": "2h"}, history=history, alerts=[]
    )
    arrivals = sorted(
        ((event.time + rng.randrange(HOUR), event) for event in traffic(rng)), key=lambda a: a[0]
    )
    position = saved = 0
    while position < len(arrivals):
        batch = arrivals[position : position + rng.choice([5, 30])]
        position += len(batch)
        driver.feed([event for _, event in batch], batch[-1][0])
        snapshot, seen = driver.engine.snapshot(), [event for _, event in arrivals[:position]]
        check_period(rng, snapshot, seen, join)
        if (fate := rng.random()) < 0.4:
            driver.restart()
            saved = position
        elif fate < 0.5:
            driver.restart(checkpoint=False)
            position = saved


@pytest.mark.parametrize("seed", range(8))
def test_a_replay_is_exact_to_the_minute_however_short_the_history(seed):
    rng, join = random.Random(seed), JOINS[seed % 4]
    events = [*traffic(rng), *pairs([(1, 1)], START - 400 * DAY, segment=("x",))]
    config = {
        "segments": ["s"],
        "join": join | {"wait": "2h"},
        "history": {"by_minute": "1m", "by_hour": "1h"},
    }
    snapshot = replayed(events, START + 14 * HOUR, **config)
    for _ in range(8):
        asked, (start, stop) = check_period(rng, snapshot, events, join)
        assert 0 <= asked[0] - start < MINUTE and 0 <= stop - asked[1] < MINUTE


def test_bounds_widen_to_the_stored_step_and_narrow_to_what_is_stored(drive):
    driver = drive(history={"by_minute": "2h", "by_hour": "6h"})
    for minute in range(0, 600, 10):
        driver.feed(pairs([(1, 1)], START + minute * MINUTE), START + minute * MINUTE + 30_000)
    snapshot = driver.engine.snapshot()

    def minutes(*bounds):
        return [(time - START) / MINUTE for time in covered(period_of(snapshot, *bounds))]

    assert minutes("-1h", "-30m") == [530, 561]
    assert minutes("-4h", "-3h") == [300, 420]
    assert minutes(None, None) == minutes("2001-01-01", "2100-01-01") == [180, 591]
    assert [w["code"] for w in period_of(snapshot, None, "-9h")["warnings"]] == ["empty_period"]

    driver.restart(history={"by_minute": "7d"}).feed([L(f"{START}-0", START + 1, 0)], START + 10 * HOUR)
    assert cells(row_of(period_of(driver.engine.snapshot()), window="period")) == (42, 0, 0, 0)


def test_a_snapshot_keeps_its_period_while_the_engine_moves_on(drive):
    driver, snapshots = drive(), []
    for hour in range(30):
        driver.feed(pairs(confusion(1, 1, 1, 1), START + hour * HOUR), START + hour * HOUR)
        driver.feed([L(f"{START + max(hour - 20, 0) * HOUR}-0", START + hour * HOUR, 1)])
        driver.engine.checkpoint(None)
        snapshots.append(driver.engine.snapshot())
    driver.close()
    for hours, snapshot in enumerate(snapshots, 1):
        assert cells(row_of(period_of(snapshot), window="period")) == (hours,) * 4


def deploy_often(driver, releases):
    for release in range(releases):
        now = START + release * HOUR
        driver.feed(pairs(confusion(tp=release + 1), now, version=f"v{release}"), now).feed(
            watermark=now + MINUTE
        )
    rows = period_of(driver.restart().engine.snapshot())["series"]
    return {row["version"]: row["tp"] for row in rows if row["window"] == "period"}


def test_a_period_names_versions_that_have_since_retired(drive):
    driver = drive(join={"wait": "1m"}, windows=["5m"], max_series=3)
    assert deploy_often(driver, 12) == {f"v{n}": n + 1 for n in range(12)}
    assert "__retired__" in [row["version"] for row in driver.report()["series"]]


def test_history_is_cut_short_rather_than_keep_endless_retired_names(drive):
    found = deploy_often(
        drive(join={"wait": "1m"}, windows=["5m"], max_series=3, limits=EngineLimits(retired_series=4)), 20
    )
    assert 4 < len(found) < 8
    assert found == {f"v{n}": n + 1 for n in range(20 - len(found), 20)}


def test_an_id_past_its_limit_is_left_out_and_costs_its_neighbours_nothing(drive):
    driver, left_out = drive(limits=EngineLimits(events_an_id=50)), Counter()
    for n in range(10):
        events = [P("unknown", START + n, 1, model=f"m{n}-{k}") for k in range(12)] + pairs(
            [(1, 1)], START + n
        )
        for stream, _, count, id, _ in driver.engine.process(columns(events), START + n):
            left_out[stream, id] += count
        driver.restart()
    assert left_out == {("predictions", "unknown"): 70}
    [refused] = driver.engine.process(columns([L("unknown", START, 1)]), START)
    assert refused[:4] == ("labels", "bad_id", 1, "unknown")
    assert driver.report()["events"]["waiting"] == {"predictions": 50, "labels": 0}
    assert cells(driver.row(model="m")) == (10, 0, 0, 0)


def test_old_times_are_coarsened_to_the_minute_and_recent_ones_to_the_finest_slot(drive):
    watermark = 20_000 * DAY
    times = np.array([watermark - HOUR + 59_999, watermark - MINUTE + 9_999])
    assert drive().engine.counts.coarsened(times, watermark).tolist() == [
        watermark - HOUR,
        watermark - MINUTE + 5000,
    ]


def test_by_default_history_outlasts_a_long_wait(drive):
    driver = drive(join={"wait": "120d"}, alerts=[]).feed([P("a", START, 1)])
    driver.feed([L("a", START + 110 * DAY, 0)], START + 130 * DAY)
    report = period_of(driver.engine.snapshot(), START, START + DAY)
    assert cells(row_of(report, window="period")) == (0, 1, 0, 0)


def test_an_earlier_label_that_changes_no_outcome_still_changes_the_age(drive):
    def ages(*batches):
        engine = drive(join={"settle": "after_wait"}).feed([P("a", START, 1)], START + 3 * HOUR).engine
        for batch in batches:
            engine.snapshot()
            for events in batch:
                engine.process(columns(events), START + 3 * HOUR)
        return Tally.sum(engine.snapshot().label_ages.query(START, START + HOUR)).keys.tolist()

    late, sooner, soonest = ([L("a", START + n * MINUTE, 1)] for n in (120, 30, 5))
    assert ages([late], [sooner, soonest]) == ages([soonest]) != ages([late])
