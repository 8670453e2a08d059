"""The page where labels are late or missing: estimates, immature time, and periods by prediction time."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.units import HOUR, MINUTE, format_time
from tests.driver import START, confusion, pairs, row_of
from tests.misleading_labels import NOW, reviewed_sample, slow_mistakes
from tests.oracle import P
from tests.page.conftest import written
from tests.page.reading import pick, rows, serious_faults
from tests.page.test_parity import METRICS, expect_row, expect_written

pytestmark = pytest.mark.system

FIGURES = """id => [...document.querySelectorAll(`#${id} .headline:has(.kind)`)].map(
  line => [...line.children].map(part => part.textContent))"""
# How many colours there are in a strip at the left and at the right of a chart's foot.
COLOURS = """id => {
  const [canvas, over] = ["canvas", ".u-over"].map(part => document.querySelector(`#${id} ${part}`));
  return [over.offsetLeft + 20, over.offsetLeft + over.offsetWidth - 30].map(left => {
    const strip = canvas.getContext("2d").getImageData(left, over.offsetTop + over.offsetHeight - 4, 8, 1);
    return new Set(new Uint32Array(strip.data.buffer)).size;
  });
}"""


def expect_figures(tab, metric, *kinds_and_rows):
    shown = tab.evaluate(FIGURES, metric)
    assert [kind for _, _, kind in shown] == [kind for kind, _ in kinds_and_rows]
    for (value, bounds, _), (_, row) in zip(shown, kinds_and_rows, strict=True):
        expect_written([value, *bounds.split("\u2013")], [row[metric], *row["bounds"][metric]])


def test_the_estimate_leads_where_the_counted_figure_is_off(tab, live, drive, server):
    driver = drive(alerts=[]).feed(reviewed_sample(), NOW)
    live(driver, f"http://{server.address}/#window=all")
    estimate, counted = row_of(driver.report(), "estimates", window="all"), driver.row()
    assert (estimate["recall"], counted["recall"]) == pytest.approx((0.5, 10 / 11), abs=0.01)
    for metric in METRICS:
        expect_figures(tab, metric, ("estimated", estimate), ("counted", counted))
    assert tab.text_content("#maturity strong") == estimate["reason"]
    assert "100% mature" in tab.text_content("#maturity")
    assert serious_faults(tab) == []


def test_the_counted_figure_leads_where_the_two_agree(tab, live, drive, server):
    driver = drive(alerts=[]).feed(reviewed_sample(unflagged_share=0.99), NOW)
    live(driver, f"http://{server.address}/#window=all")
    estimate = row_of(driver.report(), "estimates", window="all")
    expect_figures(tab, "recall", ("counted", driver.row()), ("estimated", estimate))
    expect(tab.locator("#maturity strong")).to_have_count(0)


def test_nothing_is_said_of_estimates_where_every_prediction_has_a_label(tab, live, drive):
    live(drive().feed(pairs(confusion(tp=90, fp=10, fn=10))))
    expect(tab.locator("#precision .figure")).to_have_text("0.900")
    assert not {"estimate", "mature", "hatched"} & set(tab.inner_text("main").lower().split())
    expect(tab.locator(".kind")).to_have_count(0)


def test_a_period_has_an_estimate_and_a_maturity(tab, live, drive):
    live(drive(alerts=[]).feed(slow_mistakes(), NOW))
    pick(tab, format_time(NOW - HOUR), format_time(NOW))
    expect(tab.locator("#maturity")).to_contain_text("Estimates are for all 1,200 predictions of this period")
    assert "75% mature" in tab.text_content("#maturity")
    [(estimated, _, first), (counted, _, second)] = tab.evaluate(FIGURES, "precision")
    assert (first, second, counted) == ("estimated", "counted", "1.000")
    assert float(estimated) == pytest.approx(0.75, abs=0.02)


def test_a_window_s_chart_goes_by_the_prediction_s_time_and_hatches_what_is_immature(
    tab, live, drive, server
):
    live(drive(alerts=[]).feed(slow_mistakes(), NOW), f"http://{server.address}/#window=1h")
    expect(tab.locator("#precision-point")).to_contain_text("hatched: immature")
    plain, hatched = tab.evaluate(COLOURS, "precision-chart")
    assert plain == 1 < hatched
    plot = tab.locator("#precision-chart .u-over")
    plot.hover(position={"x": 20, "y": 20})
    expect(tab.locator("#precision-point")).to_contain_text(" 0.750 of ")
    assert "mature" not in tab.text_content("#precision-point")
    plot.hover(position={"x": plot.bounding_box()["width"] - 20, "y": 20})
    expect(tab.locator("#precision-point")).to_contain_text(" 1.000 of ")
    assert tab.text_content("#precision-point").endswith(" · 75% mature")


def test_time_is_hatched_until_silence_counts_however_soon_its_labels_came(tab, live, drive, server):
    reports = [each for each in reviewed_sample(unflagged_share=1) if isinstance(each, P) or each.value]
    driver = drive(alerts=[], join={"wait": "4h", "unlabelled": "negative"}).feed(reports, NOW)
    live(driver, f"http://{server.address}/#window=all")
    expect(tab.locator("#precision-point")).to_contain_text("hatched: immature")
    plain, hatched = tab.evaluate(COLOURS, "precision-chart")
    assert plain == 1 < hatched


@pytest.mark.parametrize("weighted", [False, True], ids=["counted", "weighted"])
@pytest.mark.parametrize(
    "join",
    [{}, {"settle": "after_wait"}, {"unlabelled": "negative"}, {"unlabelled": "served"}],
    ids=lambda join: "-".join(join.values()) or "default",
)
def test_a_period_picked_in_a_file_equals_the_server_s(tab, tmp_path, capsys, join, weighted):
    """One period is older than `wait`, one is younger, and one has some of each."""
    random, records, labels = np.random.default_rng(3), [], []
    for n in range(1500):
        time, truth = START + int(random.uniform(0, 12 * HOUR)), int(random.random() < 0.4)
        score = round(float(np.clip(random.normal(0.35 + 0.3 * truth, 0.2), 0, 1)), 2)
        records.append({"id": n, "timestamp": time, "score": score, "place": "here", "amount": 1 + n % 7})
        if n % 5:
            labels.append({"id": n, "timestamp": time + int(random.uniform(0, 3 * HOUR)), "label": truth})
    (tmp_path / "labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
    config = {"join": join | {"wait": "200m"}, "segments": ["place"], "alerts": []}
    config |= {"predictions": {"fields": {"weight": "amount"}}} if weighted else {}
    for first, past, immature in ((60, 240, False), (420, 600, True), (600, 720, True)):
        start, stop = (format_time(START + minute * MINUTE) for minute in (first, past))
        flags = ["--json", "--from", start, "--to", stop, "--as-of", format_time(START + 12 * HOUR)]
        page = written(tmp_path, records, config, *flags, labels=tmp_path / "labels.jsonl")
        report = json.loads(capsys.readouterr().out)
        tab.goto("about:blank")
        tab.goto(f"{page.as_uri()}#from={start}&to={stop}")
        row = row_of(report, window="period", segment={})
        outcomes = row["tp"] + row["fp"] + row["fn"] + row["tn"]
        assert tab.text_content("#scope").startswith(f"{outcomes} outcomes")
        too_early = immature and "unlabelled" in join
        assert tab.is_visible("#unsettled") == too_early
        if not too_early:
            expect_row(tab, row, row_of(report, "tradeoffs", window="period"))
            assert rows(tab, "segments")[0][1].split()[0] == str(outcomes)
        assert ("is immature" in tab.text_content("#maturity")) == immature


def test_mistakes_go_by_the_prediction_s_time_in_a_period_and_by_the_outcome_s_in_a_window(
    tab, live, drive, server
):
    events = [
        each for each in slow_mistakes() if each.id == "540-0"
    ]  # made 3 hours ago, and known 1 hour ago
    driver = drive(alerts=[], windows=["90m"], page={"show_ids": True}).feed(events, NOW)
    live(driver, f"http://{server.address}/#window=90m")
    expect(tab.locator("#false-positives .id")).to_have_text("540-0")
    pick(tab, "-90m")
    expect(tab.locator("#false-positives .id")).to_have_count(0)
    pick(tab, "-4h", "-2h")
    expect(tab.locator("#false-positives .id")).to_have_text("540-0")
