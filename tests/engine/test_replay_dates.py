"""A replay hands late labels to the rules in long steps, and still dates an alert as the service would."""

import json

import numpy as np
import pytest

from benchmarks.label_streams import JOINS, START, alerts_of, feeding, simulate
from monitor.config import Config
from monitor.engine.counts.tally import Tally
from monitor.engine.engine import Engine
from monitor.engine.join import offline
from monitor.events import Labels, Predictions, SeriesKey
from monitor.replay import Replay
from monitor.units import DAY, FOREVER, HOUR, MINUTE, NEVER

FALL, END = START + 6 * DAY + 7 * HOUR, START + 8 * DAY


def with_a_fall(labelled):
    """Precision is far lower for eight hours."""
    stream = simulate("slow", 8, 11, rate=3)
    time = stream.time
    spoiled = (time >= FALL) & (time < FALL + 8 * HOUR) & (np.arange(len(time)) % 3 > 0)
    label_time = {
        "after nine hours": time + 9 * HOUR,
        "each night": (time // DAY + 1) * DAY + HOUR,
        "unevenly": time + (np.random.default_rng(11).lognormal(0, 0.8, len(time)) * 4 * HOUR).astype(int),
    }[labelled]
    return stream._replace(truth=stream.truth & ~spoiled, label_time=label_time)


@pytest.fixture(autouse=True)
def longest_steps(monkeypatch):
    """As in a replay of a year."""
    monkeypatch.setattr(offline, "_MANY_STEPS", offline._FEW_STEPS)


@pytest.mark.parametrize("labelled", ["after nine hours", "each night", "unevenly"])
def test_an_alert_fires_within_a_quarter_of_an_hour_of_the_services(labelled):
    stream = with_a_fall(labelled)
    [replayed] = alerts_of(stream, "slow", END)
    with feeding({"m": stream}, join=JOINS["slow"], windows=[]) as feed:
        assert feed.until(replayed.fired_at - 30 * MINUTE, 3 * HOUR).alerts.alerts == []
        [live] = feed.until(replayed.fired_at + 15 * MINUTE, MINUTE).alerts.alerts
    assert replayed.fired_at == pytest.approx(live.fired_at, abs=15 * MINUTE)


@pytest.mark.parametrize("unlabelled", ["ignore", "negative"])
def test_a_step_that_is_taken_back_leaves_no_trace(monkeypatch, unlabelled):
    def state_after_a_replay():
        stream = with_a_fall("unevenly")
        rows = np.arange(len(stream.time))
        ids, flagged = list(map(str, rows.tolist())), (stream.score >= 0.5).astype(np.int64)
        made = Predictions(ids, stream.time, rows, flagged, stream.score, 0 * rows, [SeriesKey("m", "")])
        labels = Labels(ids, stream.label_time, rows, stream.truth.astype(np.int64))
        with Replay(Config.model_validate({"join": {"wait": "2d", "unlabelled": unlabelled}})) as replay:
            replay.add([made, labels])
            snapshot, engine = replay.finish(END), replay._engine
            evidence = Tally.sum(engine.counts.evidence().counts.query(NEVER, FOREVER))
        tallies = (evidence, snapshot.activity.added, *(each.total for each in snapshot.windows.values()))
        assert snapshot.alerts.alerts
        return json.dumps(engine.alerting.stored()), [(t.keys.tolist(), t.counts.tolist()) for t in tallies]

    def apply_twice(engine, *step):
        savepoint = engine.savepoint()
        apply(engine, *step)
        savepoint.roll_back()
        apply(engine, *step)

    monkeypatch.setattr(offline.Step, "divisible", False)
    expected, apply = state_after_a_replay(), Engine.apply
    monkeypatch.setattr(Engine, "apply", apply_twice)
    assert state_after_a_replay() == expected
