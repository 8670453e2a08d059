"""A scrape stays within `web.max_samples`, and says what it left out."""

import random

import pytest

from monitor.cli import main
from monitor.config import Config
from monitor.outputs.prometheus.budget import most_samples
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.outputs.web import documents
from monitor.units import HOUR, MINUTE
from tests.driver import START, samples, values_of
from tests.oracle import L, P

CLASSES = [f"c{n}" for n in range(6)]


def traffic(models, segments, classes, time=START, each=60):
    """A lower number means more predictions."""
    rng, events = random.Random(0), []
    for model in models:
        for segment in range(segments):
            for n in range(each + 20 - segment - model):
                id_, series = (
                    f"{model}-{segment}-{n}",
                    {"model": f"m{model}", "version": "1", "segment": (f"s{segment}",)},
                )
                truth = rng.randrange(classes)
                events.append(P(id_, time, rng.randrange(classes), score=rng.random(), **series))
                events += [L(id_, time, truth)] * (n > 2)
    return events


def scrape(driver):
    status = Status(
        driver.engine.snapshot(), Reading(), Pipeline(caught_up=True), process=driver.engine.config
    )
    return documents.METRICS.render(status, {}, []).decode()


def left_out(text):
    return [
        values_of(text, "series_left_out", kind=kind)[0] for kind in ("models", "segments", "quiet_alerts")
    ]


def exported(parsed, label):
    return {dict(labels)[label] for name, labels in parsed if label in dict(labels) and "alert" not in name}


@pytest.mark.parametrize("task", [{}, {"classes": CLASSES}])
@pytest.mark.parametrize("most", [1500, 3000])
def test_what_is_exported_fits_and_is_unchanged(drive, task, most):
    driver = drive(segments=["land"], web={"max_samples": most}, **task)
    driver.feed(traffic(range(5), 12, len(task.get("classes", "01"))), START + MINUTE)
    text = scrape(driver)
    bounded, whole = samples(text), samples(driver.metrics())
    assert most / 2 < len(bounded) <= most < len(whole)
    varying = (
        "process_",
        "classifier_rank",
        "classifier_series_left_out",
        "classifier_kafka",
        "classifier_config",
    )
    differing = {name for (name, labels), value in bounded.items() if whole.get((name, labels)) != value}
    assert {name for name in differing if not name.startswith(varying)} == set()
    models, segments, _ = left_out(text)
    assert exported(bounded, "model") == {f"m{n}" for n in range(5 - int(models))}
    assert len(values_of(text, "segment_window_outcomes", window="all", outcome="tp")) == (60 - segments) * (
        len(task.get("classes", "1"))
    )


def test_a_new_version_comes_before_a_busier_model_that_has_gone_quiet(drive):
    driver = drive(segments=["land"], classes=CLASSES, web={"max_samples": 1000})
    driver.feed(traffic([0], 2, 6), START).feed(traffic([9], 1, 6, START + 2 * HOUR), START + 2 * HOUR)
    assert exported(samples(scrape(driver)), "model") == {"m9"}


def test_an_alert_fires_for_a_series_that_is_left_out(drive):
    rule = {"metric": "precision", "below": 0.9, "segment": {"land": "*"}}
    driver = drive(segments=["land"], alerts=[rule], web={"max_samples": 1000})
    driver.feed([], START).feed(traffic(range(3), 12, 2, START + MINUTE), START + 5 * MINUTE)
    text = scrape(driver)
    assert left_out(text)[:2] == [2, 36]
    assert values_of(text, "alert_firing", model="m2", segment="land=s11") == [1]


def test_nothing_is_left_out_of_an_ordinary_scrape(drive):
    assert left_out(scrape(drive(segments=["land"]).feed(traffic(range(3), 12, 2)))) == [0, 0, 0]


@pytest.mark.parametrize("task", [{}, {"classes": CLASSES}])
def test_a_full_task_stays_under_the_bound(drive, task):
    driver = drive(segments=["land"], max_series=5, **task)
    driver.feed(traffic(range(5), 1, len(task.get("classes", "01"))), START + MINUTE)
    bound = most_samples(driver.engine.config)
    assert bound / 2 < len(samples(scrape(driver))) <= bound


@pytest.mark.parametrize(("config", "capped"), [("{}", False), ("web: {max_samples: 5000}", True)])
def test_check_gives_the_bound_and_says_if_it_is_past_the_cap(config, capped, tmp_path, capsys):
    (tmp_path / "monitor.yaml").write_text(config)
    assert main(["check", "--config", str(tmp_path / "monitor.yaml")]) == 0
    printed = capsys.readouterr().out
    assert f"up to {most_samples(Config()):,} samples" in printed
    assert ("`web.max_samples` (5,000)" in printed) == capped
