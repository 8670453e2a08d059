"""The sample of outcomes by id."""

import numpy as np
import pytest

from monitor.engine.join.examples import LATEST, MAX_EXAMPLES
from monitor.scores import EDGES
from monitor.units import DAY, HOUR, MINUTE
from tests.driver import START, replayed
from tests.oracle import L, P

SHOWN = {"page": {"show_ids": True}}
FALL = range(START + 6 * HOUR, START + 6 * HOUR + 20 * MINUTE)


def listed(snapshot):
    return [
        (example.id, example.time - START, example.predicted, example.truth) for example in snapshot.examples
    ]


def test_examples_need_show_ids(drive):
    events = [P("a", START, 1), L("a", START, 0)]
    assert drive().feed(events).engine.snapshot().examples == []
    driver = drive(**SHOWN).feed(events)
    assert listed(driver.engine.snapshot()) == [("a", 0, 1, 0)]
    driver.engine.reconfigure(drive().engine.config)
    assert driver.engine.snapshot().examples == []


def test_a_correction_changes_an_example_but_not_its_time_or_an_earlier_snapshot(drive):
    driver = drive(**SHOWN, segments=["country"])
    events = [P("a", START, 1, score=0.8, segment=("de",)), P("unscored", START + 1, 1, segment=("fr",))]
    before = driver.feed(
        [*events, L("a", START + 5, 1), L("unscored", START + 6, 0)], START + 9
    ).engine.snapshot()
    after = driver.feed([L("a", START + 20, 0), L("unscored", START + 20, 1)], START + 20).engine.snapshot()
    assert listed(before) == [("unscored", 1, 1, 0), ("a", 0, 1, 1)]
    assert before.sample.outcome_times == [START + 6, START + 5]
    assert listed(after) == [("a", 0, 1, 0)]
    [example] = after.examples
    assert (after.series[example.series].key.segment, EDGES[example.score_bin - 1]) == (("de",), 0.8)
    [mistake] = driver.report()["mistakes"]
    assert (mistake["time"], mistake["segment"]) == ("2026-01-01T00:00:00.020Z", {"country": "de"})


def test_an_example_appears_once_its_truth_is_known_and_is_dated_by_its_prediction(drive):
    driver = drive(**SHOWN, join={"wait": "1h", "unlabelled": "negative"})
    events = [P("missed", START, 0), L("missed", START + 5, 1), P("silent", START + 1, 1)]
    snapshot = driver.feed(events, START + 9).engine.snapshot()
    assert (listed(snapshot), snapshot.sample.outcome_times) == ([("missed", 0, 0, 1)], [START + HOUR])
    later = driver.feed(watermark=START + HOUR + 1).engine.snapshot()
    assert listed(later) == [("silent", 1, 1, 0), ("missed", 0, 0, 1)]


def three_days(delay):
    """An hour at a time, in 40 segments. For 20 minutes, segment 7 has extra flags that are all wrong."""
    rng = np.random.default_rng(0)
    for hour in range(START, START + 3 * DAY, HOUR):
        times = rng.integers(hour, hour + HOUR, 600).tolist()
        rows = [(time, rng.integers(40), rng.random(), rng.random() < 0.8) for time in times]
        rows += [(time, 7, 0.9, False) for time in FALL[::10_000] if hour == FALL.start]
        events = []
        for n, (time, segment, score, right) in enumerate(rows):
            id, predicted = f"{time}-{n}", int(score >= 0.5)
            events += [P(id, time, predicted, score=score, segment=(str(segment),))]
            events += [L(id, time + delay, predicted if right else 1 - predicted)]
        yield events, hour + HOUR - 1


@pytest.mark.parametrize(("how", "delay"), [("live", 0), ("live", 3 * HOUR), ("replay", 3 * HOUR)])
def test_days_later_the_bounded_sample_still_covers_an_incident_and_every_threshold(how, delay, drive):
    config = {**SHOWN, "segments": ["shop"], "alerts": [{"metric": "precision", "below": 0.7}]}
    hours = list(three_days(delay))
    events = [event for batch, _ in hours for event in batch]
    if how == "live":
        driver = drive(**config)
        for batch, watermark in hours:
            driver.feed(batch, watermark)
        snapshot = driver.engine.snapshot()
    else:
        snapshot = replayed(events, hours[-1][1], **config)

    examples = snapshot.examples
    assert 2000 <= len(examples) <= MAX_EXAMPLES + 2 * LATEST
    assert [e.time for e in examples] == sorted((e.time for e in examples), reverse=True)
    truths = {event.id: (event.time, event.value) for event in events if isinstance(event, L)}
    assert all(truths[e.id] == (e.time + delay, e.truth) for e in examples)
    wrong = [e for e in examples if e.predicted != e.truth]
    assert sum(e.time in FALL and snapshot.series[e.series].key.segment == ("7",) for e in wrong) >= 30
    assert len({e.series for e in wrong if e.time > snapshot.watermark - delay - 3 * HOUR}) == 40
    assert {(e.time - START) // (12 * HOUR) for e in wrong} == set(range(6))
    right = [e for e in examples if e.predicted == e.truth and e.time > snapshot.watermark - DAY]
    assert np.histogram([EDGES[e.score_bin - 1] for e in right], np.linspace(0, 1, 11))[0].min() >= 10
