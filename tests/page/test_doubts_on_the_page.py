"""Figures in doubt, and scores that were misread, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from monitor.units import HOUR, MINUTE, format_time
from tests.driver import START
from tests.page.reading import pick, rows, serious_faults

pytestmark = pytest.mark.system


def records(*kinds):
    cases = [{"prediction": said, "label": true} for said, true, count in kinds for _ in range(count)]
    return [
        {"id": n, "timestamp": START + n * MINUTE, "shop": "ab"[n % 2]} | case for n, case in enumerate(cases)
    ]


def test_rejected_rows_mark_the_headline_the_segments_and_the_ranking(tab, replayed):
    replayed(
        records((1, 1, 80), (1, 0, 20), (0, 1, 20), (0, 0, 80), (1, "unsure", 40)),
        segments=["shop"],
        alerts=[],
    )
    expect(tab.locator("#recall .figure")).to_have_text("0.800*")
    for place in ("doubt", "segments-doubts", "ranking-note"):
        expect(tab.locator(f"#{place}")).to_contain_text("40 labels as bad_label (check fields.label")
    assert rows(tab, "segments")[0][4:7] == ["0.800*"] * 3
    assert rows(tab, "ranking")[0][1].startswith("0.800*")
    assert not serious_faults(tab)
    pick(tab, format_time(START + HOUR))
    expect(tab.locator("#doubt")).to_contain_text("whole file are in doubt")


def test_unlisted_labels_mark_their_class_and_the_averages(tab, replayed):
    replayed(
        records(("cat", "cat", 50), ("dog", "dog", 50), ("cat", "-1", 50)), classes=["cat", "dog"], alerts=[]
    )
    shown = {row[0]: row[2:] for row in rows(tab, "classes")}
    assert shown["cat"] == ["0.500*", "1.000", "0.667*"]
    assert shown["dog"] == ["1.000"] * 3
    assert shown["macro"] == ["0.750*", "1.000", "0.833*"]
    expect(tab.locator("#accuracy")).to_contain_text("Accuracy is 0.667*; always")
    expect(tab.locator("#classes-doubts")).to_contain_text("33.3% of the labels count as __other__")


def test_sound_figures_have_no_mark_and_reversed_scores_have_a_notice(tab, replayed):
    replayed([{"score": 0.9 - n / 100, "label": n > 40} for n in range(80)])
    expect(tab.locator("#notices")).to_contain_text("look reversed")
    expect(tab.locator("#areas")).to_contain_text("ROC AUC 0.000.")
    expect(tab.locator("#doubt")).to_be_hidden()
    assert "*" not in tab.inner_text("main")


def test_the_share_of_unanswered_predictions_is_shown(tab, replayed, capsys):
    replayed(records((1, 1, 30), (0, 0, 40), ("timeout", 1, 10)), alerts=[])
    expect(tab.locator("#unanswered")).to_contain_text("10 of 80 predictions (12.5%) had no usable answer")
    assert re.search(r"all +80 +10 +0\.125", capsys.readouterr().out)
