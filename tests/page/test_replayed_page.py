"""The file that `monitor replay --html` writes, in a browser."""

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.stats import binomtest
from sklearn.metrics import (
    average_precision_score,
    confusion_matrix,
    precision_recall_curve,
    precision_recall_fscore_support,
    roc_auc_score,
)

from tests.driver import START, confusion
from tests.page.reading import chosen, rows, scrolls_sideways, serious_faults

pytestmark = pytest.mark.system


def records(pairs, **fields):
    return [{"prediction": predicted, "label": truth, **fields} for predicted, truth in pairs]


def expected_at(threshold, scores, truth):
    _, fp, fn, tp = confusion_matrix(truth, scores >= threshold).ravel()
    figures = precision_recall_fscore_support(truth, scores >= threshold, average="binary", zero_division=0)
    return [*(pytest.approx(figure, abs=0.000501) for figure in figures[:3]), tp, fp, fn]


def column(tab, number):
    return [float(row[number].replace(",", "")) for row in rows(tab, "what-if")]


def test_the_slider_gives_the_figures_of_each_threshold(tab, replayed):
    random = np.random.default_rng(1)
    truth = random.random(3000) < 0.3
    scores = random.normal(0.25 + 0.3 * truth, 0.17).clip(0, 1).round(2)  # so that many lie on a threshold
    page = replayed([{"score": s, "label": t} for s, t in zip(scores.tolist(), truth.tolist(), strict=True)])

    for threshold in (0, 0.07, 0.29, 0.58, 1):
        tab.fill("#threshold", str(threshold))
        assert column(tab, 1) == expected_at(0.5, scores, truth)
        assert column(tab, 2) == expected_at(threshold, scores, truth)
    tab.press("#threshold", "ArrowLeft")
    assert column(tab, 2) == expected_at(0.99, scores, truth)

    precision, recall, thresholds = precision_recall_curve(truth, scores)
    best = thresholds[np.argmax(precision * recall / (precision + recall))]
    tab.click("text=Best F1")
    assert float(tab.input_value("#threshold")) == best
    assert column(tab, 2) == expected_at(best, scores, truth)

    wilson = binomtest(int((scores[truth] >= 0.5).sum()), int(truth.sum())).proportion_ci(method="wilson")
    assert tab.text_content("#recall .bounds") == f"{wilson.low:.3f}\u2013{wilson.high:.3f}"
    areas = average_precision_score(truth, scores), roc_auc_score(truth, scores)
    assert tab.text_content("#areas").startswith("Average precision {:.3f} · ROC AUC {:.3f}.".format(*areas))
    assert tab.asked == [page.as_uri()]

    tab.reload()
    assert float(tab.input_value("#threshold")) == best
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.wait_for_function("() => document.querySelector('#curve-chart canvas').clientWidth < 360")
    assert not scrolls_sideways(tab)


def test_names_stay_text(tab, replayed):
    hostile = "a\"b'\n</script><!--<script>window.ran=1</script><img src=x onerror=ran=1>$data`&amp;"
    wrong = [
        {"id": f"{hostile}{n}", "timestamp": START + n, "model": hostile, "where": hostile, **record}
        for n, record in enumerate(records(confusion(tp=10, fp=90)))
    ]
    other = {"id": "x", "timestamp": START, "model": "\udca0", "prediction": 1, "label": 1}
    replayed([*wrong, other], name=hostile, segments=["where"], alerts=[{"metric": "f1", "below": 0.9}])

    assert tab.text_content("h1") == chosen(tab) == hostile
    expect(tab.locator(".alert")).to_contain_text(f"F1 fell for {hostile}")
    tab.click("text=Open the incident")
    assert tab.text_content("#incident-title").endswith(hostile)
    tab.click("#segments button")
    tab.reload()
    assert rows(tab, "segments")[0][0] == hostile
    assert rows(tab, "false-positives")[0][0] == f"{hostile}99"
    assert tab.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_a_multiclass_task_opens_on_its_worst_class(tab, replayed):
    pairs = [("cat", "cat")] * 50 + [("dog", "dog")] * 20 + [("cat", "dog")] * 20 + [("fox", "fox")] * 30
    replayed(records([*pairs, ("dog", "fox")]), classes=["cat", "dog", "fox"])

    assert rows(tab, "confusion") == [["50", "·", "·"], ["20", "20", "·"], ["·", "1", "30"]]
    assert (chosen(tab, "class"), tab.text_content("#recall .figure")) == ("dog", "0.500")
    tab.select_option("#class", label="cat")
    assert tab.text_content("#precision .figure") == "0.714"
    assert {row[1] for row in rows(tab, "false-positives")} == {"dog"}
    expect(tab.locator("#tradeoff")).to_be_hidden()


def test_small_samples_neither_top_the_segments_nor_separate_models(tab, replayed):
    replayed(
        records(confusion(fp=1, fn=1), model="a", place="tiny")
        + records(confusion(tp=400, fp=70, fn=70), model="a", place="bad")
        + records(confusion(tp=400, fp=5), model="a", place="good")
        + records(confusion(tp=80, fp=9, fn=9), model="b", place="good")
        + records(confusion(tp=80, fp=90, tn=230), model="c", place="good"),
        segments=["place"],
    )
    assert [row[0] for row in rows(tab, "segments")] == ["bad", "good", "tiny too few to rank"]
    assert tab.locator("#ranking-note .warn").all_text_contents() == ["The data cannot separate a from b."]
    assert rows(tab, "ranking")[2][-2:] == ["0.775", "0.800"]


def test_a_target_reaches_the_fine_bins_and_a_near_miss_does_not_pass_for_it(tab, replayed):
    counts = {
        (0.9992, True): 500,
        (0.9972, True): 482,
        (0.9972, False): 10,
        (0.992, False): 300,
        (0.1, True): 9,
    }
    replayed([{"score": s, "label": label} for (s, label), n in counts.items() for _ in range(n)])

    def aim(metric, least):
        tab.select_option("#target-metric", metric)
        tab.fill("#target", least)
        tab.press("#target", "Enter")
        return (
            tab.text_content("#threshold-value"),
            rows(tab, "what-if")[0][2],
            tab.text_content("#target-note"),
        )

    assert aim("precision", "0.99") == ("0.998", "1.000", "")
    assert aim("recall", "0.99") == ("0.993", "0.9899", "")  # 982 of 992
    assert aim("precision", "99")[2].startswith("Give a number over 0 and up to 1")


def test_of_forty_classes_the_worst_is_shown_under_its_whole_name(tab, replayed):
    names = [f"a_department_with_a_long_name_{n}" for n in range(40)]
    pairs = [(names[(n + (i < 9)) % 39], names[n]) for n in range(39) for i in range(60)]
    replayed(records([*pairs, *[(names[0], names[39])] * 6]), classes=names)

    assert (chosen(tab, "class"), rows(tab, "classes")[0][0]) == (names[39], names[39])
    assert (
        tab.eval_on_selector_all("#confusion th", "all => all.filter(th => th.scrollWidth > th.clientWidth)")
        == []
    )
    assert tab.locator("#confusion td").last.get_attribute("class") == "mixed"
    assert serious_faults(tab) == []


def test_of_sixty_models_each_listed_rank_opens_and_two_outcomes_do_not_lead(tab, replayed):
    models = [records(confusion(tp=60, fp=n + 1), model=f"m{n}", version="v1") for n in range(59)]
    page = replayed(
        [*(record for model in models for record in model), *records(confusion(tp=2), model="lucky")]
    )

    assert tab.locator("#ranking button").all_text_contents() == [f"m{n} v1" for n in range(12)]
    tab.click("#ranking >> text=m11 v1")
    assert tab.text_content("#precision .figure") == f"{60 / 72:.3f}"
    tab.goto(f"{page.as_uri()}#model=m5")
    expect(tab.locator("#model option:checked")).to_have_text("m5 v1")


def test_a_segment_with_one_row_is_listed(tab, replayed):
    replayed(
        records(confusion(tp=30), place="big") + records(confusion(tn=1), place="one"), segments=["place"]
    )
    assert [row[:2] for row in rows(tab, "segments")] == [["big", "30"], ["one too few to rank", "1"]]


def test_a_replay_shows_an_incident_that_is_over(tab, replayed):
    replayed(
        [
            record | {"timestamp": START + minute * 60_000}
            for minute in range(45)
            for record in records(confusion(tp=20, fp=20) if 20 <= minute < 25 else confusion(tp=40))
        ],
        alerts=[{"metric": "precision", "below": 0.9}],
    )
    expect(tab.locator("#verdict")).to_have_text("1 alert fired and resolved")
    assert rows(tab, "resolved")[0][1:4] == ["precision_below", "0.500", "≥ 0.900"]

    plot = tab.locator("#precision-chart .u-over")
    plot.hover(position={"x": plot.bounding_box()["width"] * 22 / 44, "y": 20})
    expect(tab.locator("#precision-point")).to_contain_text("2026-01-01 00:22:00 · 0.500 of 40")
    expect(tab.locator("#recall-point")).to_contain_text("1.000 of 20")
