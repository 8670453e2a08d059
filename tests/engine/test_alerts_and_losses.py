"""Rejected and lost events, from Kafka's records through the service's task to the rules."""

import json

import pytest

from monitor.events import Partition, Records
from monitor.outputs.report import build_report
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.sources import Gap
from monitor.units import DAY, HOUR, MINUTE, SECOND
from tests.driver import START, confusion, values_of
from tests.harness.reading import FedTask

GOOD, BAD = confusion(tp=90, fp=10, fn=10, tn=90), confusion(tp=50, fp=50, fn=10, tn=90)
PRECISION, LEARNED = {"metric": "precision", "below": 0.8}, {"metric": "precision", "drop": 0.02}
NEGATIVE = {"unlabelled": "negative", "wait": "5m"}
PREDICTIONS, LABELS = Partition("predictions", 0), Partition("labels", 0)
FAULTS = {
    "future": lambda label: label | {"timestamp": label["timestamp"] + 10 * MINUTE},
    "late": lambda label: label | {"timestamp": label["timestamp"] - 9 * DAY},
    "bad_time": lambda label: label | {"timestamp": "noon"},
    "bad_id": lambda label: label | {"id": ""},
    "bad_label": lambda label: label | {"label": "fraud"},
    "malformed": lambda label: "{",
}


def every_second(fault):
    return lambda n, label: FAULTS[fault](label) if n % 2 else label


def renamed(value, field="label"):
    return lambda n, event: event | {field: "renamed"} if event[field] == value else event


def moved(value):
    """The predictions of one class come under another field's name."""

    def change(n, event):
        rest = {key: cell for key, cell in event.items() if key != "prediction"}
        return rest | {"verdict": value} if event["prediction"] == value else event

    return change


def as_records(partition, timed):
    values = [(body if isinstance(body, str) else json.dumps(body)).encode() for _, body in timed]
    return Records(partition, range(len(values)), [time for time, _ in timed], values)


class Service:
    def __init__(self, driver):
        self.driver, self.now, self.backlog = driver, START, None
        self.task = FedTask(driver.engine)

    def restart(self):
        self.task = FedTask(self.driver.restart().engine)

    def play(self, minutes, outcomes=GOOD, label=None, prediction=None, junk=0, lose=None):
        unlabelled = self.driver.engine.config.join.unlabelled
        for _ in range(minutes):
            sent = {PREDICTIONS: [], LABELS: ["{"] * junk}
            for n, (predicted, truth) in enumerate(outcomes):
                both = {"id": f"{self.now}-{n}", "timestamp": self.now}
                made, true = both | {"prediction": predicted}, both | {"label": truth}
                sent[PREDICTIONS].append(prediction(n, made) if prediction else made)
                if truth != {"negative": 0, "served": predicted}.get(unlabelled) and truth != lose:
                    sent[LABELS].append(label(n, true) if label else true)
            timed = {where: [(self.now, body) for body in bodies] for where, bodies in sent.items()}
            lost = sum(truth == lose for _, truth in outcomes)
            self.now += MINUTE
            if self.backlog is None:
                self.ingest(timed, [Gap(LABELS, "corrupt_batch", lost)] if lost else [])
            else:
                self.backlog = {where: self.backlog.get(where, []) + timed[where] for where in timed}
        return self

    def ingest(self, timed, gaps=()):
        records = [as_records(where, bodies) for where, bodies in timed.items()]
        self.task.ingest(records, self.now - SECOND, gaps)

    @property
    def alerts(self):
        return ["resolved" if alert["resolved_at"] else "firing" for alert in self.driver.report()["alerts"]]

    @property
    def holds(self):
        return [hold[:2] for hold in self.driver.engine.snapshot().alerts.feed_holds]


@pytest.fixture
def service(drive):
    return lambda *alerts, **join: Service(drive(alerts=list(alerts), join=join))


def test_the_store_counts_each_cause_by_the_minute_and_by_the_hour_across_a_restart(service):
    run = service(PRECISION)
    for reason in FAULTS:
        run.play(1, GOOD[:10], label=every_second(reason))
    run.restart()
    losses = run.driver.engine.counts.losses()
    for by_minute, step in ((START, MINUTE), (START + HOUR, 0)):
        found = losses.by_cause(START, by_minute).items()
        assert {cause: (lost.time.tolist(), lost.count.tolist()) for cause, lost in found} == {
            ("labels", reason): ([START + n * step], [5]) for n, reason in enumerate(FAULTS)
        }


@pytest.mark.parametrize("reason", ["future", "late", "malformed"])
def test_rejected_labels_hold_the_rule_until_their_outcomes_have_settled(service, reason):
    run = service(PRECISION, **NEGATIVE).play(12).play(8, label=every_second(reason))
    assert (run.alerts, run.holds) == ([], [("labels", reason)])
    run.restart()
    assert run.holds == [("labels", reason)]
    assert run.play(4).holds == [("labels", reason)]
    assert (run.play(8).alerts, run.holds) == ([], [])
    assert (run.play(8, BAD).alerts, run.holds) == (["firing"], [])


def test_a_feed_that_was_never_sound_is_held_for_as_long_as_it_lasts_and_says_why(service):
    run = service(PRECISION, **NEGATIVE).play(60, label=every_second("future"))
    assert run.alerts == []
    metrics = run.driver.metrics()
    until = values_of(metrics, "feed_hold_until_timestamp_seconds", stream="labels", reason="future")
    assert (until, values_of(metrics, "alerts_held")) == ([(run.now + 10 * MINUTE) / SECOND], [1])
    [warning] = run.driver.report()["warnings"]
    assert warning["code"] == "events_lost"
    assert "labels were rejected or lost, as `future`" in warning["message"]


def test_a_fall_that_comes_long_after_the_feed_was_mended_is_held(service):
    run = service(PRECISION, unlabelled="negative", wait="30m").play(5).play(10, label=every_second("future"))
    assert (run.play(15).holds, run.play(12).holds, run.alerts) == ([], [("labels", "future")], [])


@pytest.mark.parametrize(
    ("rule", "fault", "cause"),
    [
        (PRECISION, {"label": renamed(1)}, ("labels", "bad_label")),
        (PRECISION, {"lose": 1}, ("labels", "corrupt_batch")),
        ({"metric": "recall", "below": 0.8}, {"prediction": moved(1)}, None),
        ({"metric": "flag_rate", "change": 1.5}, {"prediction": moved(1)}, None),
        (
            {"metric": "flag_rate", "change": 1.5, "baseline": 0.5},
            {"prediction": moved(0)},
            None,
        ),
    ],
)
def test_losing_one_class_holds_a_rule_even_where_silence_means_nothing(service, rule, fault, cause):
    run = service(rule, wait="5m").play(20).play(15, **fault)
    assert (run.alerts, run.holds) == ([], [cause or ("predictions", "bad_prediction")])
    assert (run.play(15).alerts, run.holds) == ([], [])


def test_rejected_labels_do_not_hold_a_flag_rate(service):
    run = service({"metric": "flag_rate", "change": 1.5, "baseline": 0.5}).play(3)
    assert run.play(3, confusion(tp=10, tn=190), junk=500).alerts == ["firing"]


@pytest.mark.parametrize("join", [{}, {"unlabelled": "served", "wait": "5m"}])
def test_rejections_that_flatter_the_model_resolve_nothing(service, join):
    run = service(PRECISION, **join).play(20, BAD)
    assert run.alerts == ["firing"]
    assert run.play(20, BAD, label=renamed(0)).alerts == ["firing"]
    assert run.play(20).alerts == ["resolved"]


@pytest.mark.parametrize(("usual", "now"), [(60, 60), (0, 2)], ids=["steady junk", "too few"])
def test_junk_neither_fires_nor_holds_a_real_fall(service, usual, now):
    run = service(PRECISION, **NEGATIVE).play(30, junk=usual)
    assert (run.alerts, run.holds) == ([], [])
    assert (run.play(9, BAD, junk=now).alerts, run.holds) == (["firing"], [])
    assert run.play(25, junk=now).alerts == ["resolved"]


def test_a_real_fall_pages_once_it_outgrows_the_rejections(service):
    run = service(PRECISION, unlabelled="negative", wait="30m").play(35).play(1, BAD, junk=200)
    assert (run.play(8, BAD).alerts, run.holds) == ([], [("labels", "malformed")])
    assert (run.play(25, BAD).alerts, run.holds) == (["firing"], [])


@pytest.mark.parametrize("value", [0, 1], ids=["a rise", "a fall"])
def test_skewed_outcomes_stay_out_of_the_baseline(service, value):
    run = service(LEARNED).play(30).play(12, label=renamed(value)).play(33)
    run.restart()
    [rule] = run.driver.report()["rules"]
    assert (run.alerts, rule["baseline"]) == ([], pytest.approx(0.9, abs=0.003))


def test_a_backlog_dates_each_rejection_by_its_record(service):
    run = service(PRECISION, **NEGATIVE)
    run.backlog = {}
    run.play(10).play(10, label=every_second("bad_label")).play(30).play(15, BAD).ingest(run.backlog)
    [alert] = run.driver.engine.snapshot().alerts.alerts
    assert (alert.fired_at > START + 50 * MINUTE, alert.resolved_at, run.holds) == (True, None, [])


def test_old_rejections_still_count_by_the_hour_and_are_then_forgotten(service):
    run = service(PRECISION, unlabelled="ignore").play(5, label=renamed(1))
    for days, known in ((3, True), (40, False)):
        run.now += days * DAY + HOUR
        assert run.play(1, confusion(tp=4, fp=1)).play(1, confusion(tp=4, fp=1)).alerts == []
        assert bool(run.driver.engine.alerting.completeness.losses) == known


def test_a_gap_that_holds_the_rules_is_named(service):
    run = service(PRECISION, **NEGATIVE).play(10)
    run.driver.engine.complete_since = run.now + 6 * MINUTE
    assert run.play(1, lose=1).holds == [("labels", "corrupt_batch")]
    assert (run.play(15).alerts, run.holds) == ([], [])


@pytest.mark.parametrize(("rejected", "alerts"), [(45, []), (0, ["firing"])])
def test_a_jobs_rejections_count_too(service, rejected, alerts):
    run = service(PRECISION, deltas_topic="deltas")
    for _ in range(5):
        outcome = {"kind": "outcome", "predicted": 1}
        deltas = [
            outcome | {"actual": 1, "count": 45},
            outcome | {"actual": 0, "count": 55},
            {"kind": "rejected", "stream": "labels", "reason": "future", "count": rejected},
            {"kind": "progress", "time": run.now + MINUTE - SECOND},
        ]
        timed = [(run.now, {"v": 1, "time": run.now} | delta) for delta in deltas]
        run.now += MINUTE
        run.ingest({Partition("deltas", 0): timed})
    assert (run.alerts, run.holds) == (alerts, [] if alerts else [("labels", "future")])


def test_the_report_names_a_stalled_partition(service):
    snapshot = service(PRECISION).play(1).driver.engine.snapshot()
    [warning] = build_report(Status(snapshot, Reading(), Pipeline(stalled={LABELS: 123456789012}))).warnings
    assert warning.code == "partition_stalled"
    assert "topic labels, partition 0, offset 123456789012." in warning.message
