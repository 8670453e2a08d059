"""Edits to the config under stored state. Records go through the decoder, as they do in the service."""

import json
import tarfile
from collections import Counter

import pytest
import yaml

from monitor.config import Config
from monitor.config.fleet import load_fleet
from monitor.decode import Decoder, Intake
from monitor.errors import InputError
from monitor.events import Partition, Records
from monitor.outputs.page import render_page
from monitor.outputs.report import build_report
from monitor.outputs.status import Reading, Status
from monitor.service import Fleet, SteadyClock
from monitor.units import MINUTE
from tests.driver import START, Driver, cells, values_of
from tests.harness.reading import FedTask
from tests.release.scenarios import SCENARIOS, report_of
from tests.release.test_state_folders import STORED

RULE = {"metric": "precision", "below": 0.9}
CHARGEBACKS = {"topic": "chargebacks", "value": 1}


class Topics:
    """Sends records to a driver's engine, and moves its watermark."""

    def __init__(self, driver):
        self.driver, self.now, self._offsets = driver, max(START, driver.engine.watermark), Counter()

    def send(self, after=MINUTE, **bodies_by_topic):
        engine, intake, batch = self.driver.engine, Intake(), []
        for topic, bodies in bodies_by_topic.items():
            offsets = range(self._offsets[topic], self._offsets[topic] + len(bodies))
            self._offsets[topic] = offsets.stop
            values = [json.dumps(body).encode() for body in bodies]
            records = Records(Partition(topic, 0), offsets, [self.now] * len(values), values)
            decoder = Decoder(engine.config, intake)
            batch += decoder.decode_records(records, now=self.now)
        assert not intake.rejected
        self.now += after
        engine.process(batch, self.now)

    def firing(self):
        return [(a["id"], a["class"]) for a in self.driver.report()["alerts"] if not a["resolved_at"]]

    def total(self, name="1", window="all"):
        return cells(self.driver.row(window, segment={}, **{"class": name}))


def many(prefix, count, **body):
    return [{"id": f"{prefix}{n}"} | body for n in range(count)]


BINARY_EDITS = {
    "threshold": {"threshold": 0.95},
    "fields": {"labels": {"fields": {"label": "y | label"}}, "predictions": {"fields": {"score": "p"}}},
    "weight": {"labels": {"fields": {"weight": "w"}}},
    "where": {"predictions": {"where": {"env": "prod"}}},
    "items": {"predictions": {"items": "rows", "fields": {"id": "item:id"}}},
    "unknown classes": {"unknown_classes": "reject"},
    "topic": {"labels": {"topic": ["audits", "labels"]}},
    "source": {"labels": [CHARGEBACKS, {"topic": "labels"}]},
    "class value": {"positive": ["fraud", 1], "negative": [0, "fine"]},
    "segment": {"segments": ["plan", "country"]},
}


@pytest.mark.parametrize("segments", [[], ["country"]], ids=["no segments", "a segment"])
@pytest.mark.parametrize("edit", BINARY_EDITS.values(), ids=BINARY_EDITS)
def test_an_edit_keeps_waiting_rows_old_outcomes_and_a_firing_alert(edit, segments, drive):
    topics = Topics(drive(alerts=[RULE], segments=segments))
    flagged = many("old", 200, score=0.9, country="DE") + many("waiting", 5, score=0.9, country="DE")
    topics.send(predictions=flagged, labels=many("old", 200, label=0))
    [alert] = topics.firing()
    topics.driver.restart(**edit)
    topics.send(labels=many("waiting", 5, label=1, w=1) + many("old", 3, label=1, w=1))
    for _ in range(2):
        assert topics.total() == topics.total(window="1h") == (8, 197, 0, 0)
        assert topics.firing() == [alert]
        topics.driver.restart()


def test_a_threshold_decides_only_the_predictions_after_it(drive):
    topics = Topics(drive())
    topics.send(predictions=many("old", 2, score=0.6))
    topics.driver.restart(threshold=0.7)
    topics.send(
        predictions=many("new", 3, score=0.6), labels=many("old", 2, label=1) + many("new", 3, label=1)
    )
    assert topics.total() == (2, 0, 3, 0)


def test_a_new_spelling_counts_under_the_old_name(drive):
    topics = Topics(drive().restart(positive=["fraud", 1], negative=0))
    topics.send(predictions=many("a", 2, prediction="fraud"), labels=many("a", 2, label=1))
    assert topics.total("1") == (2, 0, 0, 0)


@pytest.mark.parametrize("edited", [["new", "a", "b"], ["b", "new", "a"], ["a", "b", "new"]], ids="".join)
def test_a_class_may_be_added_anywhere(edited, drive):
    fields = {"fields": {"probabilities": "p"}}
    topics = Topics(drive(classes=["a", "b"], alerts=[RULE | {"class": "a"}], predictions=fields))
    topics.send(
        predictions=many("old", 200, prediction="a") + many("waiting", 5, prediction="b"),
        labels=many("old", 200, label="new"),
    )
    [alert] = topics.firing()
    topics.driver.restart(classes=edited)
    sure = {name: float(name == "new") for name in edited}
    topics.send(
        predictions=many("list", 2, p=list(sure.values())) + many("map", 1, p=sure),
        labels=[
            *many("old", 7, label="new"),
            *many("waiting", 5, label="b"),
            *many("list", 2, label="new"),
            *many("map", 1, label="a"),
        ],
    )
    for _ in range(2):
        found = {name: topics.total(name)[:3] for name in edited}
        assert found == {"a": (0, 200, 1), "b": (5, 0, 0), "new": (2, 1, 7)}
        assert topics.firing() == [alert]
        topics.driver.restart(classes=["newer", *edited])


def test_a_new_class_raises_no_alert_by_appearing_but_does_when_it_falls(drive):
    rules = [{"metric": "flag_rate", "change": 2}, {"metric": "recall", "below": 0.9}]
    topics = Topics(drive(classes=["a", "b"], alerts=rules, join={"wait": "30m"}))

    def play(steps, new_as="new"):
        """Labels come a step after their predictions."""
        for _ in range(steps):
            served = {"a": "a", "b": "b", "new": new_as}
            made = [p for c, name in served.items() for p in many(f"{topics.now}{c}", 90, prediction=name)]
            labels = [one for c in served for one in many(f"{topics.now - 20 * MINUTE}{c}", 90, label=c)]
            topics.send(after=20 * MINUTE, predictions=made, labels=labels)

    play(20)
    topics.driver.restart(classes=["new", "a", "b"]).restart()
    play(6)
    assert (topics.total("new")[2], topics.driver.report()["alerts"]) == (90, [])
    play(3, new_as="a")
    fired = {(alert["metric"], alert["class"]) for alert in topics.driver.report()["alerts"]}
    assert {("flag_rate", "new"), ("recall", "new")} <= fired


def test_a_class_may_be_added_anywhere_in_a_multi_label_task(drive):
    topics = Topics(drive(classes=["a", "b"], multilabel=True, alerts=[RULE | {"class": "a"}]))
    topics.send(
        predictions=many("old", 200, prediction=["a"]) + many("waiting", 5, prediction=["b"]),
        labels=many("old", 200, label=[]),
    )
    [alert] = topics.firing()
    topics.driver.restart(classes=["new", "a", "b"], threshold={"new": 0.2})
    topics.send(
        predictions=many("fresh", 2, prediction={"new": 0.3, "a": 0.3, "b": 0.3}),
        labels=many("old", 3, label=["a", "new"])
        + many("waiting", 5, label=["b"])
        + many("fresh", 2, label=["new"]),
    )
    found = {name: topics.total(name) for name in ("a", "b", "new")}
    assert found == {"a": (3, 197, 0, 7), "b": (5, 0, 0, 202), "new": (2, 0, 0, 0)}
    assert topics.firing() == [alert]
    assert values_of(topics.driver.metrics(), "waiting_events") == [0, 0]


@pytest.mark.parametrize(
    ("before", "old_rows"), [([], {}), (["country"], {("", "DE"): 2})], ids=["the first", "a second"]
)
def test_a_new_segment_field_is_blank_in_old_series(before, old_rows, drive):
    topics, where = Topics(drive(segments=before)), {"country": "DE", "plan": "pro"}
    topics.send(predictions=many("old", 2, prediction=1, **where))
    topics.driver.restart(segments=["plan", "country"])
    topics.send(
        predictions=many("new", 3, prediction=1, **where),
        labels=many("old", 2, label=1) + many("new", 3, label=1),
    )
    rows = [row for row in topics.driver.report()["series"] if row["window"] == "all"]
    assert {tuple(row["segment"].values()): row["tp"] for row in rows} == {(): 5, ("pro", "DE"): 3} | old_rows


@pytest.mark.parametrize("edited", [["labels"], ["a", "audits", "labels"]], ids=["removed", "added"])
def test_the_later_of_two_labels_with_one_time_wins_across_an_edit_of_topics(edited, drive):
    topics = Topics(drive(labels={"topic": ["audits", "labels"]}))
    topics.send(after=0, predictions=many("a", 1, prediction=1), labels=many("a", 1, label=0))
    topics.driver.restart(labels={"topic": edited})
    topics.send(labels=many("a", 1, label=1))
    assert topics.total() == (1, 0, 0, 0)


ON_FLINK = {"join": {"deltas_topic": "deltas"}, "classes": ["a", "b"]}


@pytest.mark.parametrize(
    ("before", "edit", "named"),
    [
        ({}, {"join": {"settle": "after_wait"}}, "join.settle"),
        ({}, {"name": "other"}, "name"),
        ({}, {"positive": 0, "negative": 1}, r"positive \(it no longer has '1'\), negative"),
        ({"positive": [1, 2]}, {"positive": 1, "negative": [0, 2]}, r"positive \(it no longer has '2'\)"),
        ({}, {"classes": [0, 1]}, r"classes \(the task was binary\)"),
        ({"classes": ["a", "b"]}, {"classes": []}, r"classes \(it no longer has 'a'\)"),
        ({"classes": ["a", "b", "c"]}, {"classes": ["a", "c", "d"]}, r"classes \(it no longer has 'b'\)"),
        ({"classes": ["a", "b"]}, {"multilabel": True}, "multilabel"),
        ({"segments": ["country"]}, {"segments": ["plan"]}, r"segments \(it no longer has 'country'\)"),
        ({}, {"predictions": {"topic": "other"}}, "predictions.topic"),
        ({}, {"labels": CHARGEBACKS}, "labels.topic"),
        ({"labels": CHARGEBACKS}, {"labels": [{}, CHARGEBACKS | {"value": 0}]}, r"labels\[1\].value"),
        (ON_FLINK, {"classes": ["a", "b", "c"]}, "classes"),
        (ON_FLINK, {"segments": ["country"]}, "segments"),
    ],
)
def test_an_edit_that_would_make_counts_wrong_is_refused_by_name(before, edit, named, drive):
    with pytest.raises(InputError, match=f"^{named}.*--reset-state"):
        drive(**before).restart(**edit)


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_folder_from_the_release_takes_the_edits_and_carries_on_as_without_them(name, tmp_path):
    scenario, found = SCENARIOS[name], []
    edits = {
        "threshold": 0.7,
        "predictions": {"topic": ["more", "predictions"], "where": {"env": "prod"}},
        "labels": {"topic": ["audits", "labels"], "fields": {"label": "y"}},
    }
    if classes := scenario.config.get("classes"):
        edits["classes"] = ["fish", *classes]
    else:
        edits |= {"positive": [1, "yes"], "negative": ["no", 0]}
    edits["segments"] = ["plan", *scenario.config.get("segments", ())]
    for folder, edit in ((tmp_path / "plain", {}), (tmp_path / "edited", edits)):
        with tarfile.open(STORED / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        driver = Driver(folder / "state", **yaml.safe_load((folder / "config.yaml").read_text()) | edit)
        process = driver.engine.process
        driver.engine.process = lambda batch, watermark, process=process: process(batch[:2], watermark)
        scenario.carry_on(driver.engine, "labelled")  # only its labels and corrections
        report = report_of(driver.restart().engine)
        status = Status(driver.engine.snapshot(), Reading())
        assert render_page(status, build_report(status))
        driver.close()
        rows = [row for row in report["series"] if row["class"] != "fish" and cells(row) != (0, 0, 0, 0)]
        found.append(
            (
                [
                    (r["version"], r["window"], r["class"], r["segment"].get("country"), cells(r))
                    for r in rows
                ],
                [(alert["id"], alert["resolved_at"]) for alert in report["alerts"]],
                {
                    (r["rule"], r["version"], r["class"], r["floor"])
                    for r in report["rules"]
                    if r["class"] != "fish"
                },
            )
        )
    assert found[0] == found[1]
    assert any(resolved_at is None for _, resolved_at in found[1][1])


def reloaded(driver, **settings):
    task, edited = FedTask(driver.engine), load_fleet(settings)
    fleet = Fleet.of([task], edited.process, SteadyClock())
    fleet.start_due()
    try:
        fleet.reload(edited)
    except InputError as error:
        fleet.refuse_reload(error)
    return fleet.reloads[task.config.name].succeeded


def test_a_reload_applies_a_threshold_and_keeps_the_numbering(drive):
    settings = {"positive": ["fraud", 1], "negative": 0}
    topics = Topics(drive().restart(**settings))
    assert reloaded(topics.driver, **settings, threshold=0.7)
    topics.send(predictions=many("a", 1, score=0.6), labels=many("a", 1, label=1))
    assert topics.total("1") == (0, 0, 1, 0)


@pytest.mark.parametrize("edit", sorted(BINARY_EDITS.keys() - {"threshold", "unknown classes"}))
def test_a_reload_applies_nothing_of_an_edit_that_takes_a_restart(edit, drive, caplog):
    driver = drive()
    assert not reloaded(driver, **BINARY_EDITS[edit], threshold=0.7, alerts=[RULE])
    assert driver.engine.config == Config()
    assert "takes a restart; the state is kept" in caplog.text


SOURCES = [CHARGEBACKS | {"max_silence": "10m"}, {"topic": "labels", "max_silence": "3m"}]


def flow(topics, minutes, *sources, label=1):
    for _ in range(minutes):
        prefix = f"{topics.now}-"
        labels = {topic: many(prefix, 20 if topic == "labels" else 1, label=label) for topic in sources}
        topics.send(predictions=many(prefix, 20, prediction=1), **labels)


def silence(driver):
    """The silent sources, whether ClassifierLabelsSilent's expression holds, and whether rules are held."""
    text = driver.metrics()
    [last], [limit] = (
        values_of(text, f"{name}_seconds", stream="labels")
        for name in ("last_event_timestamp", "max_silence")
    )
    silent = [s for s in ("chargebacks", "labels") if values_of(text, "label_source_silent", source=s) == [1]]
    return silent, driver.engine.watermark / 1000 - last > limit, values_of(text, "alerts_held") == [1]


@pytest.mark.parametrize("unlabelled", ["ignore", "negative"])
def test_each_source_falls_silent_on_its_own_and_is_followed_when_it_moves(unlabelled, drive):
    topics = Topics(drive(labels=SOURCES, join={"wait": "2m", "unlabelled": unlabelled}, alerts=[RULE]))
    flow(topics, 5, "chargebacks", "labels")
    flow(topics, 8, "labels")
    assert silence(topics.driver) == ([], False, False)
    topics.driver.restart(labels=SOURCES[::-1])
    flow(topics, 3, "labels")
    assert silence(topics.driver) == (["chargebacks"], True, unlabelled == "negative")
    flow(topics, 3, "chargebacks", "labels")
    assert silence(topics.driver) == ([], False, False)


def test_a_dead_source_does_not_pass_for_a_fall_in_precision(drive):
    topics = Topics(drive(labels=SOURCES, join={"wait": "2m", "unlabelled": "negative"}, alerts=[RULE]))
    flow(topics, 10, "chargebacks", "labels")
    flow(topics, 20, "chargebacks")
    assert topics.total()[1] > 300
    assert (topics.firing(), silence(topics.driver)) == ([], (["labels"], True, True))


def test_a_new_source_is_waited_for_from_the_edit_on(drive):
    topics = Topics(drive(labels=SOURCES[1], join={"wait": "2m", "unlabelled": "negative"}, alerts=[RULE]))
    flow(topics, 30, "labels", label=0)
    [alert] = topics.firing()
    untrusted, edited_at = incomplete_spans(topics.driver.engine), topics.now
    topics.driver.restart(labels=SOURCES)
    added = Counter(incomplete_spans(topics.driver.engine)) - Counter(untrusted)
    assert [start for start, _ in added] == [edited_at]
    flow(topics, 9, "labels")
    assert (topics.firing(), silence(topics.driver)) == ([alert], ([], False, True))
    flow(topics, 2, "labels")
    assert silence(topics.driver) == (["chargebacks"], True, True)


def incomplete_spans(engine):
    target = next(state.target for state in engine.snapshot().alerts.states if state.target.needs_labels)
    return engine.alerting.completeness.incomplete_spans(target)
