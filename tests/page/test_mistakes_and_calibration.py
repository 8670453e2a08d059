"""Showing, sorting and saving mistakes, and the calibration card."""

import csv

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss

from monitor.units import HOUR, MINUTE, SECOND, format_time
from tests.driver import START, confusion, pairs

pytestmark = pytest.mark.system

ODD_IDS = ["=1+1", "+x", "-2+3", "@a", "-7", 'say "ü", twice']


def saved(tab, button):
    with tab.expect_download() as download:
        tab.click(button)
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_file_shows_sorts_and_saves_all_its_mistakes(tab, replayed):
    ids = [*ODD_IDS, *(f"n{n}" for n in range(56))]
    records = [
        {
            "id": id,
            "timestamp": START + n * MINUTE,
            "score": (99 - n * 7 % 40) / 100,
            "label": 0,
            "shop": "=ab"[n % 3],
        }
        for n, id in enumerate(ids)
    ]
    other = {"id": "other", "timestamp": START, "score": 0.1, "label": 1, "shop": "a", "model": "z"}
    right = {**records[0], "id": "right", "label": 1}
    replayed([*records, right, other], segments=["shop"])
    shown = tab.locator("#false-positives .id")
    expect(tab.locator("#false-positives-count")).to_have_text("10 of 62")
    tab.get_by_text("Show all 62").click()
    expect(shown).to_have_text(ids[::-1])
    tab.select_option("#sort", "highest")
    by_score = [each["id"] for each in sorted(records, key=lambda each: (-each["score"], -each["timestamp"]))]
    expect(shown).to_have_text(by_score)
    tab.select_option("#sort", "oldest")
    tab.reload()
    expect(shown).to_have_text(ids)
    rows = saved(tab, "#save-chosen")
    assert [row["id"] for row in rows] == ["'=1+1", "'+x", "'-2+3", "'@a", *ids[4:]]
    assert [rows[0][key] for key in ("timestamp", "predicted", "actual", "score_at_least", "shop")] == [
        *("2026-01-01T00:00:00.000Z", "1", "0", "0.99", "'=")
    ]
    tab.goto(f"{tab.url}&segment.shop=a&from={format_time(START + 30 * MINUTE)}")
    expect(shown).to_have_text(ids[31::3])
    assert [row["id"] for row in saved(tab, "#save-chosen")] == ids[31::3]
    assert len(saved(tab, "#save-all")) == 63


def test_a_live_page_says_when_its_ids_are_a_sample(tab, live, drive):
    live(drive(page={"show_ids": True}).feed(pairs(confusion(tp=5, fp=2000)), START + SECOND))
    expect(tab.locator("#false-positives-note")).to_contain_text("of the 2,000 were kept")
    kept = len(saved(tab, "#save-chosen"))
    assert 1500 <= kept < 2000
    tab.get_by_text(f"Show all {kept:,}").click()
    expect(tab.locator("#false-positives .id")).to_have_count(kept)
    expect(tab.locator("#calibration")).to_be_hidden()


def test_calibration_is_exact_for_a_file_and_near_for_a_picked_period(tab, replayed):
    rng = np.random.default_rng(2)
    score = (rng.integers(5, 95, 600) + 0.5) / 100  # the middles of bins, where the two agree
    truth = (rng.random(600) < score**2).astype(int)
    replayed(
        {"id": n, "timestamp": START + 20 * SECOND * n, "score": score[n], "label": int(truth[n])}
        for n in range(600)
    )
    for first, about in ((0, ""), (180, "≈ ")):
        if first:
            tab.goto(f"{tab.url.split('#')[0]}#from={format_time(START + HOUR)}")
        rates, means = calibration_curve(truth[first:], score[first:], n_bins=10)
        sizes = np.histogram(score[first:], np.linspace(0, 1, 11))[0]
        error, brier = (
            np.average(abs(rates - means), weights=sizes),
            brier_score_loss(truth[first:], score[first:]),
        )
        expect(tab.locator("#calibration-figures")).to_contain_text(
            f"error {about}{error:.3f} · Brier score {about}{brier:.3f}"
        )
        cells = np.array(tab.locator("#calibration-bins td").all_inner_texts(), float).reshape(-1, 3)
        assert cells == pytest.approx(np.column_stack([means, rates, sizes]), abs=0.00051)
