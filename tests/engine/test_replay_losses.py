"""A replay allows for rejected events as the service does, whether it reads files or Kafka's records."""

import json

import pytest

from monitor.config import Config
from monitor.decode import Intake
from monitor.events import Stream
from monitor.replay import EventSource, FileSource, RecordedDecoder, replay_source
from monitor.sources.files import read_files
from monitor.sources.files.reading import ReadSizes
from monitor.units import DAY, MINUTE, SECOND
from tests.driver import START, confusion
from tests.engine.test_alerts_and_losses import (
    BAD,
    GOOD,
    LABELS,
    NEGATIVE,
    PRECISION,
    PREDICTIONS,
    Service,
    as_records,
    every_second,
    moved,
)

FLAG_RATE = {"metric": "flag_rate", "change": 1.5, "baseline": 0.5}


class Recorded(Service):
    """A service that remembers what it was sent."""

    def __init__(self, driver):
        super().__init__(driver)
        self.sent = {PREDICTIONS: [], LABELS: []}

    def ingest(self, timed, gaps=()):
        for where, bodies in timed.items():
            self.sent[where] += bodies
        super().ingest(timed, gaps)


class Topics(EventSource):
    """Each topic comes in one fetch, and each record `delay` after its event."""

    names = ("topics",)

    def __init__(self, sent, delay=0):
        self._records = [as_records(at, [(t + delay, body) for t, body in sent[at]]) for at in sent]

    def origin(self, stream):
        return stream

    def events(self, config, intake, on_progress):
        decoder = RecordedDecoder(config, intake)
        for records in self._records:
            yield from decoder.decode(records)


def write(path, bodies):
    path.write_text("".join(f"{body if isinstance(body, str) else json.dumps(body)}\n" for body in bodies))
    return path


def outcome(snapshot):
    view = snapshot.alerts
    return [alert.fired_at // MINUTE for alert in view.alerts], list(view.feed_holds)


def holding(reason):
    return lambda run: run.play(12).play(8, label=every_second(reason))


# The rule, the join, what is sent, how many alerts fire, and the reasons of the holds at the end.
STORIES = {
    **{
        reason: (PRECISION, NEGATIVE, holding(reason), 0, [reason])
        for reason in ("bad_time", "bad_id", "bad_label", "malformed")
    },
    "mended": (PRECISION, NEGATIVE, lambda run: holding("malformed")(run).play(12), 0, []),
    "a fall after a hold": (
        PRECISION,
        NEGATIVE,
        lambda run: holding("bad_id")(run).play(12).play(8, BAD),
        1,
        [],
    ),
    "a fall beside a few": (PRECISION, NEGATIVE, lambda run: run.play(12).play(9, BAD, junk=2), 1, []),
    "a fall in a steady trickle": (
        PRECISION,
        {"wait": "5m"},
        lambda run: run.play(30, junk=60).play(4, BAD, junk=60),
        1,
        [],
    ),
    "a fall before a flood": (
        PRECISION,
        {"wait": "5m"},
        lambda run: run.play(12).play(3, BAD).play(2, BAD, junk=900),
        1,
        [],
    ),
    "one class of predictions": (
        FLAG_RATE,
        {"wait": "5m"},
        lambda run: run.play(12).play(6, prediction=moved(1)),
        0,
        ["bad_prediction"],
    ),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_replay_has_the_alerts_and_the_holds_of_the_service(drive, tmp_path, story):
    rule, join, play, alerts, reasons = STORIES[story]
    run = play(Recorded(drive(alerts=[rule], join=join)))
    served = run.driver.engine.snapshot()
    assert (len(run.alerts), [reason for _, reason in run.holds]) == (alerts, reasons)
    files = [write(tmp_path / f"{at.topic}.jsonl", [body for _, body in run.sent[at]]) for at in run.sent]
    config = Config.model_validate({"alerts": [rule], "join": join})
    for source in (FileSource(*files), Topics(run.sent), Topics(run.sent, delay=10 * MINUTE)):
        replayed = replay_source(config, source, as_of=run.now - SECOND).snapshot
        assert (outcome(replayed), replayed.alerts.held) == (outcome(served), bool(reasons))


def both_sides(minutes):
    """Only positives are labelled, and the other cells are empty."""
    for minute, outcomes in enumerate(minutes):
        for n, (predicted, truth) in enumerate(outcomes):
            row = {"id": f"{minute}-{n}", "timestamp": START + minute * MINUTE}
            yield row | {"prediction": predicted, "label": truth or ""}


@pytest.mark.parametrize("given_twice", [False, True])
def test_an_empty_label_beside_its_prediction_is_no_loss(tmp_path, given_twice):
    path = write(tmp_path / "rows.jsonl", both_sides([confusion(tp=90, fp=10)] * 12 + [BAD] * 9))
    config = Config.model_validate({"alerts": [PRECISION], "join": NEGATIVE})
    snapshot = replay_source(config, FileSource(path, path if given_twice else None)).snapshot
    assert (len(snapshot.alerts.alerts), snapshot.losses.causes) == (1, ())


def test_a_file_without_times_has_no_losses(tmp_path):
    rows = [{"prediction": predicted, "label": truth} for predicted, truth in GOOD]
    path = write(tmp_path / "rows.jsonl", [*rows, "{", {"prediction": "fraud", "label": 1}])
    assert replay_source(Config(), FileSource(path)).snapshot.losses.causes == ()


@pytest.mark.parametrize("sizes", [ReadSizes(), ReadSizes(batch_rows=1, block_bytes=16)])
def test_a_row_has_its_own_time_or_else_lies_among_its_neighbours(tmp_path, sizes):
    def row(minute, **changes):
        return {"timestamp": START + minute * MINUTE, "prediction": 1, "label": 1} | changes

    rows = [
        row(0),
        "{",
        "{",
        "{",
        row(8),
        row(3, prediction=[1, 0]),
        row(20),
        row(2 * DAY // MINUTE),
        row(30),
        "{",
    ]
    intake, path = Intake(dates_losses=True), write(tmp_path / "rows.jsonl", rows)
    list(read_files(Config(), intake, path, None, now=START + DAY, on_progress=lambda _: None, sizes=sizes))
    found = {
        lost.reason: sorted(((lost.time - START) // MINUTE).repeat(lost.events).tolist())
        for lost in intake.timeline.up_to(START + DAY)
        if lost.stream is Stream.PREDICTIONS
    }
    assert found == {"malformed": [2, 4, 6, 30], "bad_prediction": [3], "future": [25]}
