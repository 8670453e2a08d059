"""The engine equals the oracle for any order, batch split and restart point."""

import random

import numpy as np
import pytest
from sklearn import metrics

from monitor.engine import engine
from monitor.engine.join import rows
from monitor.engine.limits import EngineLimits
from tests import oracle
from tests.driver import START, pairs, replayed, report_of, row_of, values_of
from tests.oracle import L, P

WINDOWS = {"7s": 7_000, "1m": 60_000}  # the slots of the first are no whole number of milliseconds
MODES = [
    {"settle": "on_label"},
    {"settle": "after_wait"},
    {"settle": "after_wait", "unlabelled": "negative"},
    {"settle": "after_wait", "unlabelled": "served"},
    {"settle": "after_wait", "unlabelled": "served", "serving_model": "b"},
]


# So that a few hundred events spill, merge and are released in pieces.
TINY = EngineLimits(
    unwritten_rows=40,
    merged_rows=16,
    released_deltas=8,
    buffered_deltas=20,
    block_cells=24,
    replay_spill_rows=30,
    replay_deltas=50,
)


def scenario(seed):
    """Few ids on a coarse time grid, so that ties, chains of duplicates and exact bounds are common."""
    rng = random.Random(seed)
    join = {"wait": rng.choice([0, 2000, 5000, 20_000])} | MODES[seed % len(MODES)]
    grace, ids = rng.choice([0, 3000, 30_000]), rng.choice([2, 8, 40])
    events = []
    for place in rng.sample(range(10_000), rng.randint(1, 250)):
        id, time = str(rng.randrange(ids)), START + rng.randrange(120) * 1000 + rng.choice([0, 0, 0, 1])
        if rng.random() < 0.5:
            events.append(L(id, time, rng.randrange(2), place))
        else:
            model, version, segment = rng.choice("ab"), rng.choice(["", "2"]), (rng.choice("xy"),)
            events.append(
                P(id, time, rng.randrange(2), model, version, rng.random(), segment[: seed % 2], place)
            )
    config = {
        "limits": TINY,
        "windows": list(WINDOWS),
        "segments": ["s"][: seed % 2],
        "join": join | {"wait": f"{join['wait']}ms", "grace": f"{grace}ms"},
    }
    return rng, events, join, grace, config


def by_model_if_retired(counts, report):
    """Versions that the engine has folded away are compared under the name that it gave them."""
    retired = {row["model"] for row in report["series"] if row["version"] == "__retired__"}
    merged = oracle.Counter()
    for (model, version, window, cell), count in counts.items():
        merged[model, None if window == "all" and model in retired else version, window, cell] += count
    return merged


def check_live(seed, drive):
    rng, events, join, grace, config = scenario(seed)
    arrivals = sorted((event.time + rng.randint(-4000, grace), n) for n, event in enumerate(events))
    driver = drive(**config)
    position = saved_position = 0
    while position < len(arrivals):
        batch = arrivals[position : position + rng.choice([1, 1, 3, 10, 60])]
        position += len(batch)
        assert all(events[n].time >= driver.engine.late_before for _, n in batch)
        watermark = (
            arrivals[position][0] if position < len(arrivals) else START + rng.randrange(100, 200) * 1000
        )
        driver.feed([events[n] for _, n in batch], watermark)

        seen, report = [events[n] for _, n in arrivals[:position]], driver.report()
        expected = oracle.window_counts(seen, driver.engine.watermark, WINDOWS, **join)
        assert by_model_if_retired(oracle.reported_counts(report), report) == by_model_if_retired(
            expected, report
        )

        fate = rng.random()
        if fate < 0.25:
            driver.restart()
            saved_position = position
        elif fate < 0.3:  # a crash: what came after the checkpoint is read again
            driver.restart(checkpoint=False)
            position = saved_position


@pytest.mark.parametrize("seed", range(60))
def test_live_engine_equals_the_oracle(seed, drive):
    check_live(seed, drive)


@pytest.mark.parametrize("seed", range(6))
def test_ids_that_share_a_sort_key_stay_apart(seed, drive, monkeypatch):
    monkeypatch.setattr(engine, "hash_ids", lambda ids: rows.hash_ids(ids) & np.array([1, -1]))
    check_live(seed, drive)


@pytest.mark.parametrize("seed", range(30))
def test_replay_equals_the_oracle_and_the_live_engine(seed, drive):
    rng, events, join, _, config = scenario(seed)
    watermark = START + rng.randrange(60, 160) * 1000
    lengths = WINDOWS | {"1h": 3_600_000}  # long enough that the live engine folds no version away
    config["windows"] = list(lengths)
    report = report_of(replayed(events, watermark, chunk=17, **config))
    assert oracle.reported_counts(report) == oracle.window_counts(events, watermark, lengths, **join)

    live = drive(**config)
    for start in range(0, len(events), 29):
        live.feed(events[start : start + 29], watermark=0)
    live_report = live.feed(watermark=watermark).report()
    for part in ("events", "series", "coverage"):
        assert live_report[part] == report[part]


@pytest.mark.parametrize("seed", range(9))
def test_counters_net_out_to_the_window_all(seed, drive):
    _, events, _, _, config = scenario(seed)
    driver = drive(**config | {"join": config["join"] | {"grace": "1h"}})
    for event in events:
        driver.feed([event], START + 150_000)
    text = driver.metrics()
    for cell in oracle.CELLS.values():
        added, retracted = (
            sum(values_of(text, f"outcomes{k}_total", outcome=cell)) for k in ("", "_retracted")
        )
        assert added - retracted == sum(values_of(text, "window_outcomes", outcome=cell, window="all"))


@pytest.mark.parametrize("seed", range(30))
def test_binary_figures_equal_scikit_learn_where_defined(seed, drive):
    rng = np.random.default_rng(seed)
    predicted, truth = (rng.random((2, rng.integers(1, 30))) < rng.random((2, 1)) ** 2).astype(int)
    row = drive().feed(pairs(zip(predicted, truth, strict=True))).row()
    anything_positive = predicted.any() or truth.any()
    for name, defined in (
        ("precision", anything_positive),
        ("recall", truth.any()),
        ("f1", anything_positive),
    ):
        expected = getattr(metrics, f"{name}_score")(truth, predicted, zero_division=0) if defined else None
        assert row[name] == pytest.approx(expected)
    assert row["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))


@pytest.mark.parametrize("seed", range(15))
def test_multiclass_averages_equal_scikit_learn(seed, drive):
    rng = np.random.default_rng(seed)
    predicted, truth = rng.integers(0, 5, (2, rng.integers(1, 25)))
    report = drive(classes=list("abcdef")).feed(pairs(zip(predicted, truth, strict=True))).report()
    for average in ("macro", "micro", "weighted"):
        row = row_of(report, "averages", window="all", average=average)
        expected = metrics.precision_recall_fscore_support(truth, predicted, average=average, zero_division=0)
        assert (row["precision"], row["recall"], row["f1"]) == pytest.approx(expected[:3])
