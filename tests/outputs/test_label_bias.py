"""The warning `biased_labels`, in the service and in a replay."""

import json
import random
import re

import pytest

from monitor.config import Config
from monitor.outputs.report import build_report
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.replay import replay
from monitor.units import HOUR, MINUTE
from tests.driver import START, replayed, report_of, values_of
from tests.oracle import L, P

STEP = 10 * MINUTE


def reviewed(chances, delays=(MINUTE, MINUTE), steps=range(18), each=400, seed=1):
    """A chance of a label and its delay, or a way to draw that, for each predicted class."""
    rng, events = random.Random(seed), []
    for step in steps:
        for n in range(each):
            time, predicted = START + step * STEP + n * STEP // each, rng.randrange(len(chances))
            events.append(P(f"{step}-{n}", time, predicted))
            if rng.random() < chances[predicted]:
                delay = delays[predicted]
                truth = (predicted + (rng.random() < 0.2)) % len(chances)
                events.append(L(f"{step}-{n}", time + (delay(rng) if callable(delay) else delay), truth))
    return events


def warned_steps(driver, events, steps=18):
    warned = []
    for step in range(steps):
        start = START + step * STEP
        driver.feed([event for event in events if start <= event.time < start + STEP], start + STEP)
        report = build_report(Status(driver.engine.snapshot(), Reading(), Pipeline(caught_up=True)))
        warned += [step for warning in report.warnings if warning.code == "biased_labels"]
    return warned


def replay_warning(events, watermark=START + 3 * HOUR, **config):
    report = report_of(replayed([event for event in events if event.time <= watermark], watermark, **config))
    return next((each["message"] for each in report["warnings"] if each["code"] == "biased_labels"), None)


def test_the_service_warns_long_before_the_wait_is_over_and_exports_it(drive):
    driver = drive(alerts=[])
    assert values_of(driver.metrics(), "label_warning") == [0, 0]
    assert warned_steps(driver, reviewed((0.01, 0.2)))[-12:] == list(range(6, 18))
    assert values_of(driver.metrics(), "label_warning", code="biased_labels") == [1]
    assert values_of(driver.metrics(), "label_warning", code="labels_unmatched") == [0]


def test_the_warning_ends_once_recent_labels_are_even(drive):
    events = reviewed((0.01, 0.9), steps=range(10)) + reviewed((0.5, 0.5), steps=range(10, 18))
    warned = warned_steps(drive(alerts=[]), events)
    assert 9 in warned
    assert 17 not in warned


def test_a_class_without_any_labels_is_told_of_after_the_wait(drive):
    warned = warned_steps(drive(alerts=[], join={"wait": "50m"}), reviewed((0, 0.5)))
    assert warned == list(range(4, 18))


HARMLESS = {
    "a fixed delay": reviewed((1, 1), (2 * HOUR, MINUTE)),
    "a spread of delays": reviewed((1, 1), (lambda rng: int(rng.expovariate(1 / (6 * HOUR))), MINUTE)),
    "nearly as often": reviewed((0.19, 0.2)),
    "few labels": reviewed((0.01, 0.01)),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_labels_that_are_on_their_way_or_even_enough_raise_no_alarm(case, drive):
    assert warned_steps(drive(alerts=[]), HARMLESS[case]) == []
    assert replay_warning(HARMLESS[case]) is None


def test_a_replay_says_who_got_labels_and_what_to_do():
    message = replay_warning(reviewed((0.02, 0.5)))
    assert re.search(
        r"labels for \d{3} of its 1,\d{3} predictions of `1`, and for \d\d of the other", message
    )
    assert "read the estimates" in message
    assert "`labels.fields.weight`" in message
    assert "of `a`" in replay_warning(reviewed((0.1, 0.9, 0.9), (MINUTE,) * 3), classes=["a", "b", "c"])


@pytest.mark.parametrize(
    ("config", "warns"),
    [
        ({"join": {"wait": "10m"}}, True),
        ({"join": {"wait": "10m", "unlabelled": "negative"}}, False),
        ({"join": {"wait": "10m", "unlabelled": "served"}}, False),
    ],
)
def test_a_meaning_for_silence_lifts_the_warning(config, warns):
    assert bool(replay_warning(reviewed((0.01, 0.2)), **config)) == warns


@pytest.mark.parametrize("multilabel", [False, True])
def test_a_file_without_times_has_no_labels_on_their_way(multilabel, tmp_path):
    def write(name, key, numbers):
        classes = {n: ["spam"] * (n % 2) if multilabel else n % 2 for n in numbers}
        (tmp_path / name).write_text("".join(json.dumps({"id": n, key: classes[n]}) + "\n" for n in numbers))
        return tmp_path / name

    config = Config(classes=("hate", "spam"), multilabel=True) if multilabel else Config()
    files = write("p.jsonl", "prediction", range(400)), write("l.jsonl", "label", [0, *range(1, 400, 2)])
    [warning] = [w for w in build_report(replay(config, *files)).warnings if w.code == "biased_labels"]
    assert f"200 of its 200 predictions of `{'spam' if multilabel else 1}`, and for 1 of" in warning.message
