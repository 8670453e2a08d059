"""Weighted and multi-label tasks, and classes that are not listed, in a browser against scikit-learn."""

import re
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import (
    average_precision_score,
    confusion_matrix,
    precision_recall_curve,
    precision_recall_fscore_support,
    roc_auc_score,
)

from monitor.events import Labels, Predictions, SeriesKey
from monitor.units import MINUTE, format_time
from tests.driver import START, Driver
from tests.page import incident_file
from tests.page.reading import chosen, cut_off, pick, rows, serious_faults

pytestmark = pytest.mark.system

FIGURES = ("precision", "recall", "f1")
WEIGHTED = {"predictions": {"fields": {"weight": "amount"}}}


def scored(truth, predicted, weight=None, where=slice(None)):
    weight = None if weight is None else weight[where]
    figures = precision_recall_fscore_support(
        truth[where], predicted[where], sample_weight=weight, average="binary"
    )
    return pytest.approx(figures[:3], abs=0.000501)


def tiles(tab):
    return [float(tab.text_content(f"#{name} .figure").removesuffix("*")) for name in FIGURES]


def what_if(tab):
    return [float(row[2]) for row in rows(tab, "what-if")[:3]]


def matrix(tab):
    """By row and column, the count and then any weight."""

    def numbers(text):
        count_and_weight = text.replace("·", "0 weight 0").replace(",", "").split("true")[0].split("false")[0]
        return [float(part) for part in count_and_weight.split(" weight ")]

    return [[numbers(cell) for cell in row] for row in rows(tab, "confusion") if row != [""]]


def expect_matrix(tab, truth, predicted, labels, weight=None):
    layers = [None] if weight is None else [None, weight]
    for layer, weights in enumerate(layers):
        shown = np.array([[cell[layer] for cell in row] for row in matrix(tab)])
        wanted = confusion_matrix(truth, predicted, labels=labels, sample_weight=weights)
        assert shown == pytest.approx(wanted, abs=0.00501)


def pick_minutes(tab, time, first, past):
    start, stop = START + first * MINUTE, START + past * MINUTE
    pick(tab, format_time(start), format_time(stop))
    return (time >= start) & (time < stop)


def expect_first_point(tab, time, truth, predicted, weight, start):
    tab.mouse.move(0, 0)
    expect(tab.locator("#recall-point")).to_contain_text("Each point is")
    minutes = int(re.search(r"\d+", tab.text_content("#recall-point"))[0])
    tab.hover("#recall-chart .u-over", position={"x": 1, "y": 20})
    expect(tab.locator("#recall-point")).to_contain_text(" of ")
    shown = float(tab.text_content("#recall-point").split(" · ")[1].split()[0])
    inside = truth & (time >= start) & (time < start + minutes * MINUTE)
    assert shown == pytest.approx(np.average(predicted[inside], weights=weight[inside]), abs=0.000501)


def test_every_figure_of_a_weighted_task_is_weighted(tab, replayed):
    data = incident_file.outcomes()
    truth, flagged = data.truth, data.score >= 0.5
    # Far under 1, so that a sum taken for a count shows, and larger where the model scores low.
    weight = np.random.default_rng(4).lognormal(0, 0.5, len(truth)) * (1.2 - data.score) ** 2 / 1e4
    records = [row | {"amount": w} for row, w in zip(incident_file.records(), weight.tolist(), strict=True)]
    replayed(records, **incident_file.CONFIG | WEIGHTED | {"alerts": [{"metric": "precision", "below": 0.7}]})

    def expect_figures(where):
        assert tiles(tab) == scored(truth, flagged, weight, where) != scored(truth, flagged, None, where)
        expect_matrix(tab, truth[where], flagged[where], [True, False], weight[where])
        for name, *cells in rows(tab, "segments"):
            country, device = name.split(" · ")
            inside = where & (data.country == country) & (data.device == device)
            assert list(map(float, cells[3:6])) == scored(truth, flagged, weight, inside)
        [germany] = [row for row in rows(tab, "breakdowns") if row[0] == "DE"]
        assert list(map(float, germany[4:])) == scored(truth, flagged, weight, where & (data.country == "DE"))
        tab.fill("#threshold", "0.62")
        assert what_if(tab) == scored(truth, data.score >= 0.62, weight, where)

    expect(tab.locator("#caps")).to_contain_text("Figures are weighted")
    assert {row[3] for row in rows(tab, "what-if")} == {"\u2013"}  # no change at the threshold served
    expect_figures(np.ones(len(truth), bool))

    binned = np.floor(data.score * 100 + 1e-9) / 100
    precision, recall, thresholds = precision_recall_curve(truth, binned, sample_weight=weight)
    tab.click("text=Best F1")
    assert (
        float(tab.input_value("#threshold"))
        == thresholds[np.argmax(precision * recall / (precision + recall))]
    )
    areas = [
        area(truth, data.score, sample_weight=weight) for area in (average_precision_score, roc_auc_score)
    ]
    assert tab.text_content("#areas").startswith("Average precision {:.3f} · ROC AUC {:.3f}".format(*areas))

    expect_first_point(tab, data.time, truth, flagged, weight, START)
    expect_figures(pick_minutes(tab, data.time, 35, 50))
    expect_first_point(tab, data.time, truth, flagged, weight, START + 35 * MINUTE)
    assert (cut_off(tab), serious_faults(tab)) == ([], [])

    tab.click("#resolved button")
    start, stop = (np.datetime64(tab.input_value(end), "ms").astype(int) for end in ("#from", "#to"))
    during = (data.time >= start) & (data.time < stop)
    assert [float(row[2]) for row in rows(tab, "incident-change")[:3]] == scored(
        truth, flagged, weight, during
    )
    expect_matrix(tab, truth[during], flagged[during], [True, False], weight[during])


def test_outcomes_that_weigh_nothing_have_no_figures(tab, replayed):
    records = [
        {"timestamp": START + n * 9000, "score": n / 50, "label": n % 2, "amount": 0} for n in range(50)
    ]
    replayed(records, **WEIGHTED)
    for outcomes in (50, 7):
        expect(tab.locator("#scope")).to_contain_text(f"{outcomes} outcomes of weight 0")
        assert tab.locator("#figures .figure").all_text_contents() == ["\u2013"] * 3
        assert "NaN" not in tab.inner_text("body")
        expect(tab.locator("#tradeoff")).to_be_hidden()
        pick(tab, format_time(START), format_time(START + MINUTE))


@pytest.mark.parametrize("weighted", [False, True])
def test_each_class_of_a_multilabel_task_is_a_binary_task(tab, replayed, weighted):
    random, size = np.random.default_rng(5), 1200
    thresholds = {"spam": 0.5, "abuse": 0.3, "scam": 0.6}
    truth = random.random((size, 3)) < [0.4, 0.2, 0.1]
    scores = random.normal(0.25 + 0.35 * truth, 0.16).clip(0, 1).round(2)
    time, amount = START + np.arange(size) * 1000, random.integers(0, 50, size) / 4
    records = [
        {
            "id": f"p{n}",
            "timestamp": int(time[n]),
            "amount": amount[n],
            "score": dict(zip(thresholds, scores[n].tolist(), strict=True)),
            "label": [name for name, true in zip(thresholds, truth[n], strict=True) if true],
        }
        for n in range(size)
    ]
    weight = amount if weighted else None
    replayed(
        records, classes=[*thresholds], multilabel=True, threshold=thresholds, **WEIGHTED if weighted else {}
    )

    def expect_each_class(where):
        for place, (name, threshold) in enumerate(thresholds.items()):
            true, score = truth[:, place], scores[:, place]
            flagged = score >= threshold
            tab.select_option("#class", label=name)
            assert tiles(tab) == scored(true, flagged, weight, where)
            expect_matrix(
                tab, true[where], flagged[where], [True, False], amount[where] if weighted else None
            )
            assert float(tab.input_value("#threshold")) == threshold
            for side, wrong in (("positives", flagged & ~true), ("negatives", true & ~flagged)):
                listed = [int(row[0][1:]) for row in rows(tab, f"false-{side}")]
                assert len(set(listed)) == len(listed) == min(10, (wrong & where).sum())
                assert (wrong & where)[listed].all()
            tab.fill("#threshold", "0.45")
            assert what_if(tab) == scored(true, score >= 0.45, weight, where)

    expect(tab.locator("#scope")).to_contain_text("100% of 1,200 predictions")
    expect_each_class(np.ones(size, bool))
    expect_each_class(pick_minutes(tab, time, 5, 15))


def test_the_service_weighs_a_period_and_an_incident_of_one_label(tab, live, tmp_path):
    random, size = np.random.default_rng(7), 6000
    time, weight = START + np.arange(size) * 300, random.lognormal(0, 0.5, size)
    truth = random.random((size, 2)) < 0.4
    scores = random.normal(0.2 + 0.6 * truth, 0.15).clip(0, 1).round(2)
    scores[size // 2 :, 1] = (scores[size // 2 :, 1] * 0.6).round(2)
    flagged, ids, places = scores >= 0.5, [f"p{n}" for n in range(size)], np.arange(size)
    events = [
        Predictions(ids, time, places, flagged * 1, scores, places * 0, [SeriesKey("m", "1")], weight),
        Labels(ids, time, places, truth * 1),
    ]
    rule = {"metric": "recall", "below": 0.8}
    with closing(
        Driver(tmp_path, classes=["spam", "scam"], multilabel=True, alerts=[rule], **WEIGHTED)
    ) as driver:
        driver.feed()
        driver.engine.process(events, START + 30 * MINUTE)
        live(driver)

        where = pick_minutes(tab, time, 10, 20)
        expect(tab.locator("#scope")).to_contain_text("2,000 outcomes")
        assert chosen(tab, "class") == "scam"
        assert tiles(tab) == scored(truth[:, 1], flagged[:, 1], weight, where)

        tab.click("text=Open the incident")
        expect(tab.locator("#incident")).to_be_visible()
        expect(tab.locator("#incident-title")).to_contain_text("class scam")
        during = time >= np.datetime64(tab.input_value("#from"), "ms").astype(int)
        shown = [float(row[2]) for row in rows(tab, "incident-change")[:3]]
        assert shown == scored(truth[:, 1], flagged[:, 1], weight, during)
        tab.fill("#threshold", "0.3")
        assert what_if(tab) == scored(truth[:, 1], scores[:, 1] >= 0.3, weight, during)


@pytest.mark.parametrize("weighted", [False, True])
def test_unlisted_classes_are_neither_a_class_nor_right(tab, replayed, weighted):
    random, size = np.random.default_rng(6), 600
    truth = random.choice(["cat", "dog", "fox", "owl"], size)
    predicted = np.where(random.random(size) < 0.7, truth, random.choice(["cat", "dog", "fox"], size))
    time, amount = START + np.arange(size) * 1000, random.integers(1, 50, size) / 4
    columns = zip(time.tolist(), predicted.tolist(), truth.tolist(), amount.tolist(), strict=True)
    names = ("timestamp", "prediction", "label", "amount")
    records = [{"id": f"p{n}", **dict(zip(names, row, strict=True))} for n, row in enumerate(columns)]
    replayed(records, classes=["cat", "dog"], **WEIGHTED if weighted else {})
    weight = amount if weighted else None

    assert tab.locator("#class option").all_text_contents() == ["cat", "dog"]
    assert tab.locator("#confusion .column").all_text_contents() == ["cat", "dog", "(unlisted)"]
    assert tab.locator("#confusion .right").count() == 2
    assert "Showing" not in tab.text_content("#caps")
    tab.select_option("#class", label="cat")
    assert {row[1] for row in rows(tab, "false-positives")} == {"dog", "(unlisted)"}

    def expect_figures(where):
        assert tiles(tab) == scored(truth == "cat", predicted == "cat", weight, where)
        sides = (np.where(np.isin(side, ["cat", "dog"]), side, "")[where] for side in (truth, predicted))
        expect_matrix(tab, *sides, ["cat", "dog", ""], amount[where] if weighted else None)

    expect_figures(np.ones(size, bool))
    macro = precision_recall_fscore_support(
        truth, predicted, labels=["cat", "dog"], average="macro", sample_weight=weight
    )
    assert ["macro", "", *(f"{figure:.3f}*" for figure in macro[:3])] in rows(tab, "classes")
    expect_figures(pick_minutes(tab, time, 2, 7))
