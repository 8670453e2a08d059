"""Verdicts where labels are late or sampled, and for each value of a segment field."""

import json
import urllib.request
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv
from sklearn.metrics import f1_score, recall_score

import monitor
from monitor.addresses import Address
from monitor.cli import main
from monitor.config import Config
from monitor.config.outputs import Web
from monitor.outputs.report.comparison import Question, compare_counts
from monitor.outputs.report.periods import Bounds
from monitor.outputs.web import WebServer
from monitor.replay import replay

START, MINUTE, HOUR, DAY = 1_700_002_800, 60, 3600, 86_400  # in seconds
NAMES = {"baseline": "old", "candidate": "new"}


class Rollout:
    """Cases at an even pace. A canary takes every other one, and a shadow model scores all."""

    def __init__(self, folder, cases, span, errors, *, shadow=False):
        self.folder, self.random, self.ids = folder, np.random.default_rng(3), np.arange(cases)
        self.time = START + self.ids * span // cases
        self.truth = (self.random.random(cases) < 0.3).astype(int)
        self.country = np.where(self.ids % 100 < 4, "NZ", "US")
        self.old, self.new = (self.truth ^ (self.random.random(cases) < error) for error in errors)
        self.scored = {"old": shadow | (self.ids % 2 == 0), "new": shadow | (self.ids % 2 == 1)}
        self.delay, self.labelled = np.zeros(cases, int), np.ones(cases, bool)
        self.settings = {}

    def delay_mistakes(self, least, most):
        wrong = np.where(self.scored["old"], self.old, self.new) != self.truth
        self.delay = np.where(
            wrong, *(self.random.integers(*span, len(wrong)) for span in ((least, most), (0, 300)))
        )

    def written(self):
        served = [
            pa.table(
                {
                    "id": self.ids,
                    "time": self.time,
                    "prediction": getattr(self, name),
                    "country": self.country,
                }
                | {"model": [name] * len(self.ids)}
            ).filter(rows)
            for name, rows in self.scored.items()
        ]
        labels = pa.table({"id": self.ids, "time": self.time + self.delay, "label": self.truth})
        paths = self.folder / "p.csv", self.folder / "l.csv"
        csv.write_csv(pa.concat_tables(served), paths[0])
        csv.write_csv(labels.filter(self.labelled), paths[1])
        streams = {
            "predictions": {"fields": {name: name for name in ("id", "time", "prediction", "model")}},
            "labels": {"fields": {name: name for name in ("id", "time", "label")}},
        }
        return paths, Config.model_validate(streams | {"alerts": []} | self.settings)

    def answers(self, age, **asked):
        """From files, and from counts as the service has them."""
        (paths, config), now = self.written(), START + age
        status = replay(config, *paths, as_of=now * 1000)
        return (
            monitor.compare(*paths, config, **NAMES, **asked, as_of=now),
            compare_counts(status, Question(**NAMES, **asked), Bounds()),
        )

    def verdicts(self, age, **asked):
        return [answer.verdict for answer in self.answers(age, **asked)]


@pytest.mark.parametrize("soonest", [0, 6 * HOUR])
@pytest.mark.parametrize("age", [20 * MINUTE, 2 * HOUR, 390 * MINUTE, 9 * HOUR])
def test_a_young_canary_does_not_pass_while_its_mistakes_are_on_their_way(tmp_path, soonest, age):
    rollout = Rollout(tmp_path, 30_000, age, (0.06, 0.15))
    rollout.delay_mistakes(soonest, 12 * HOUR)
    for answer in rollout.answers(age, margin=0.05):
        assert answer.verdict == "inconclusive"
        assert "label" in answer.reason


@pytest.mark.parametrize(("error", "verdict"), [(0.15, "worse"), (0.06, "pass")])
def test_a_canary_is_judged_once_its_labels_are_in(tmp_path, error, verdict):
    rollout = Rollout(tmp_path, 60_000, 4 * DAY, (0.06, error))
    rollout.scored["new"] &= rollout.time >= START + 3 * DAY
    rollout.scored["old"] = ~rollout.scored["new"]
    rollout.delay_mistakes(0, 12 * HOUR)
    for young in rollout.answers(3 * DAY + 2 * HOUR, margin=0.05):
        assert (young.verdict, young.difference) == ("inconclusive", None)
        assert "equal maturity" in young.reason
    for answer in rollout.answers(4 * DAY, margin=0.06):
        assert (answer.verdict, [each.code for each in answer.warnings]) == (verdict, ["immature_period"])
        rows = rollout.scored["new"] & (
            rollout.time < np.datetime64(answer.period.stop[:-1], "s").astype(int)
        )
        assert answer.candidate.value == pytest.approx(
            f1_score(rollout.truth[rows], rollout.new[rows]), abs=0.003
        )


def test_a_period_chooses_predictions_by_their_own_time(tmp_path):
    rollout = Rollout(tmp_path, 4000, 4 * HOUR, (0.1, 0.1), shadow=True)
    rollout.new[1000:2000] = 1
    rollout.delay += 2 * HOUR
    paths, config = rollout.written()
    answer = monitor.compare(*paths, config, **NAMES, start=START + HOUR, end=START + 2 * HOUR)
    assert answer.candidate.value == pytest.approx(f1_score(rollout.truth[1000:2000], np.ones(1000)))


def test_where_silence_is_a_label_only_settled_predictions_count(tmp_path):
    rollout = Rollout(tmp_path, 4000, 4 * HOUR, (0.05, 0.2), shadow=True)
    rollout.labelled, rollout.settings = (
        rollout.truth == 1,
        {"join": {"wait": "3h", "unlabelled": "negative"}},
    )
    assert rollout.verdicts(2 * HOUR) == ["inconclusive"] * 2
    for answer in rollout.answers(4 * HOUR):
        assert (answer.verdict, answer.candidate.outcomes) == ("worse", 1000)
        assert answer.candidate.value == pytest.approx(f1_score(rollout.truth[:1000], rollout.new[:1000]))


@pytest.mark.parametrize("shadow", [False, True])
def test_a_review_of_the_flagged_does_not_hide_lost_recall(tmp_path, shadow):
    rollout = Rollout(tmp_path, 60_000, DAY, (0.05, 0.05), shadow=shadow)
    rollout.new = rollout.new * (rollout.random.random(60_000) < 0.8)
    served = np.where(rollout.scored["old"], rollout.old, rollout.new)
    rollout.labelled = rollout.random.random(60_000) < np.where(served, 0.9, 0.09)
    answer, from_counts = rollout.answers(DAY, metric="recall", margin=0.05)
    assert from_counts.verdict == ("inconclusive" if shadow else "worse")
    assert (answer.verdict, answer.paired) == ("worse", shadow)
    for side in (answer.baseline, answer.candidate):
        assert side.value == pytest.approx(
            recall_score(rollout.truth, getattr(rollout, side.name)), abs=0.025
        )


@pytest.mark.parametrize(
    ("reviewed", "reason", "knowable"),
    [("old", "No prediction of '0'", "precision"), ("truth", "one class", "recall")],
)
def test_labels_for_one_class_alone_cannot_pass_f1(tmp_path, reviewed, reason, knowable):
    rollout = Rollout(tmp_path, 20_000, HOUR, (0.05, 0.05))
    rollout.new, rollout.labelled = rollout.old, getattr(rollout, reviewed) == 1
    for answer in rollout.answers(HOUR, margin=0.1):
        assert answer.verdict == "inconclusive"
        assert reason in answer.reason
    assert rollout.verdicts(HOUR, margin=0.1, metric=knowable) == ["pass"] * 2


@pytest.fixture
def fails_in_one_country(tmp_path):
    rollout = Rollout(tmp_path, 20_000, HOUR, (0.08, 0.03), shadow=True)
    rollout.new = rollout.new * ((rollout.country == "US") | (rollout.random.random(20_000) < 0.25))
    return rollout


def test_the_worst_segment_decides(fails_in_one_country):
    rollout, rows = fails_in_one_country, fails_in_one_country.country == "NZ"
    rollout.settings = {"segments": ["model", "country"]}
    assert rollout.verdicts(HOUR, metric="recall") == ["pass"] * 2
    for answer, paired in zip(
        rollout.answers(HOUR, metric="recall", each="country"), (True, False), strict=True
    ):
        assert (answer.verdict, answer.reason) == ("worse", "The verdict is worse where country is 'NZ'.")
        assert [(each.segment, each.verdict, each.paired) for each in answer.segments] == [
            ({"country": "NZ"}, "worse", paired),
            ({"country": "US"}, "pass", paired),
        ]
        assert answer.segments[0].candidate.value == pytest.approx(
            recall_score(rollout.truth[rows], rollout.new[rows])
        )
        assert answer.candidate.value == pytest.approx(recall_score(rollout.truth, rollout.new))


def test_a_segment_that_the_candidate_has_not_met_is_inconclusive(fails_in_one_country):
    rollout = fails_in_one_country
    rollout.settings, rollout.scored["new"] = {"segments": ["country"]}, rollout.country == "US"
    assert rollout.verdicts(HOUR, each="country") == ["inconclusive"] * 2


def test_each_on_the_command_line_and_the_route(fails_in_one_country, capsys):
    rollout = fails_in_one_country
    paths, _ = rollout.written()
    command = ["compare", "--baseline", "old", "--candidate", "new", "--each"]
    files = ["--model", "model", "--time", "time", *map(str, paths)]
    assert main([*command, "country", *files]) == 3
    assert "country 'NZ': worse" in capsys.readouterr().out
    assert main([*command, "contry", *files]) == 2
    assert "contry" in capsys.readouterr().err

    rollout.settings = {"segments": ["country"]}
    with closing(WebServer(Address("127.0.0.1", 0), Web())) as server:
        server.publish(replay(rollout.written()[1], *paths))
        with urllib.request.urlopen(
            f"{server.url}/api/v1/compare?baseline=old&candidate=new&each=country"
        ) as reply:
            assert [each["verdict"] for each in json.load(reply)["segments"]] == ["worse", "pass"]
        assert main([*command, "country", "--url", server.url]) == 3
        assert main([*command, "city", "--url", server.url]) == 2
    assert "'city' is not among the config's `segments`: 'country'" in capsys.readouterr().err
