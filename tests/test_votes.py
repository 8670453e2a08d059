"""Labels that disagree, where no time orders them."""

import json

import numpy as np
import pandas as pd
import pytest

import monitor
from monitor.config import Config
from monitor.send.rows import LABEL, read_file
from monitor.send.target import Target
from monitor.units import HOUR
from tests.driver import START, cells, row_of


def evaluated(predictions, labels, **keywords):
    report = monitor.evaluate(predictions, labels, **keywords).to_dict()
    return report, {warning["code"]: warning["message"] for warning in report["warnings"]}


@pytest.mark.parametrize("timed", ["neither", "predictions", "both"])
def test_the_commonest_label_wins_wherever_its_lines_are(timed):
    random = np.random.default_rng(5)
    votes, predicted = random.integers(0, 2, (300, 5)), random.integers(0, 2, 300)
    predictions = pd.DataFrame({"id": range(300), "prediction": predicted})
    labels = pd.DataFrame({"id": np.arange(300).repeat(5), "label": votes.ravel()})
    labels = labels.sample(frac=1, random_state=1)
    if timed != "neither":
        predictions["timestamp"] = START
    if timed == "both":
        labels["timestamp"] = START + HOUR
    report, warnings = evaluated(predictions, labels)
    truth = votes.sum(axis=1) > 2
    expected = [((predicted == p) & (truth == t)).sum() for p, t in ((1, 1), (1, 0), (0, 1), (0, 0))]
    assert list(cells(row_of(report, window="all"))) == expected
    assert "tied_labels" not in warnings


def test_a_tie_goes_to_the_last_of_the_leaders_and_is_reported():
    predictions = pd.DataFrame({"id": ["x", "y"], "prediction": ["b", "c"]})
    labels = pd.DataFrame({"id": [*"xxxxx", *"yy"], "label": [*"ababc", *"cc"]})
    report, warnings = evaluated(predictions, labels, classes=["a", "b", "c"])
    assert row_of(report, "ranking", window="all")["accuracy"] == 1
    assert warnings["tied_labels"].startswith("1 cases")


def test_a_later_label_still_corrects_any_number_of_earlier_ones():
    predictions = pd.DataFrame({"id": ["x"], "timestamp": [START], "prediction": [1]})
    labels = pd.DataFrame({"id": "x", "timestamp": [START, START, START + HOUR], "label": [0, 0, 1]})
    assert cells(row_of(evaluated(predictions, labels)[0], window="all")) == (1, 0, 0, 0)


@pytest.mark.parametrize(
    ("config", "votes", "sent"),
    [
        ({}, [1, 1, 0], "1"),
        ({"classes": [*"abc"], "multilabel": True}, [["a", "b"], ["b", "c"], ["a"]], ["a", "b"]),
    ],
)
def test_send_sends_what_a_replay_would_count(tmp_path, config, votes, sent):
    path = tmp_path / "labels.jsonl"
    path.write_text("\n".join(json.dumps({"id": "x", "label": vote}) for vote in votes))
    file = read_file(Target(Config.model_validate(config), 0), path, {}, START)
    assert ([str(row.cells[LABEL]) for row in file.rows], file.superseded, file.ties) == ([str(sent)], 2, 0)
