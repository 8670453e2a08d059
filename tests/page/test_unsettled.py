"""The page where silence is a label, and the newest predictions have only their reports."""

import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from monitor.outputs.page import render_page
from monitor.outputs.report import build_report
from monitor.outputs.status import Reading, Status
from monitor.units import HOUR, MINUTE, format_time
from tests.driver import START
from tests.oracle import L, P
from tests.page.reading import pick, rows, serious_faults

pytestmark = pytest.mark.system

BEGIN = START + 14 * HOUR  # so that the fall begins on one day, and the alert fires on the next
FALL, NOW = BEGIN + 9 * HOUR + 50 * MINUTE, BEGIN + 12 * HOUR
USUAL = {(1, 1): 16, (1, 0): 4, (0, 1): 4, (0, 0): 76}  # by predicted and true class, in each ten minutes
FALLEN = {(1, 1): 6, (1, 0): 14, (0, 1): 14, (0, 0): 66}
DASH = "\u2013"


def stream(unlabelled):
    """Each report comes 20 minutes after its prediction."""
    for time in range(BEGIN, NOW, 10 * MINUTE):
        for (predicted, truth), cases in (USUAL if time < FALL else FALLEN).items():
            for n in range(cases):
                id = f"{time}-{predicted}{truth}-{n}"
                yield P(id, time, predicted, score=0.2 + 0.6 * predicted)
                if truth if unlabelled == "negative" else truth != predicted:
                    yield L(id, time + 20 * MINUTE, truth)


@pytest.fixture(params=["live", "saved"])
def opened(request, tab, drive, live, server, tmp_path):
    def open_page(unlabelled, metric, wait="4h"):
        join, alerts = {"wait": wait, "unlabelled": unlabelled}, [{"metric": metric, "below": 0.7}]
        driver, events = drive(join=join, alerts=alerts, windows=["1h"]), list(stream(unlabelled))
        times = [BEGIN - 1, *range(FALL - HOUR + 10 * MINUTE, NOW + 1, 30 * MINUTE)]
        for since, until in pairwise(times):
            driver.feed([each for each in events if since < each.time <= until], until)
        if request.param == "live":
            live(driver, f"http://{server.address}/#window=1h")
        else:
            status = Status(driver.engine.snapshot(), Reading())
            (tmp_path / "page.html").write_bytes(render_page(status, build_report(status)))
            tab.goto(f"{(tmp_path / 'page.html').as_uri()}#window=1h")
        expect(tab.locator(".alert")).to_have_count(1)

    return open_page


def point(tab, chart, share):
    """What the chart says under the pointer, so far along it."""
    plot = tab.locator(f"#{chart}-chart .u-over")
    plot.hover(position={"x": share * plot.bounding_box()["width"], "y": 20})
    expect(tab.locator(f"#{chart}-point")).not_to_contain_text("Each point")
    return tab.text_content(f"#{chart}-point")


def is_drawn(tab, chart):
    """Whether the line is anywhere in the right half of the chart."""
    find = """canvas => {
      const { width, height } = canvas;
      const { data } = canvas.getContext("2d").getImageData(width / 2, 0, width / 2, height);
      return data.some((red, at) => at % 4 === 0 && data[at + 2] - red > 40 && data[at + 3] > 100);
    }"""
    return tab.eval_on_selector(f"#{chart}-chart canvas", find)


def test_reported_positives_give_recall_and_nothing_else(tab, opened):
    opened("negative", "recall")
    card = tab.text_content(".alert")
    assert re.search(r"now 0\.300 \(of \d+ predicted since", card)
    assert re.search(r"Began 2026-01-01 23:\d\d:00, fired 2026-01-02 ", card)
    assert [is_drawn(tab, metric) for metric in ("precision", "recall", "f1")] == [False, True, False]
    assert "blank: too early to count" in tab.text_content("#precision-point")

    assert rows(tab, "what-if")[0][:2] == ["Recall", "0.300"]
    assert [row[0] for row in rows(tab, "what-if")] == ["Recall", "True positives", "False negatives"]
    expect(tab.locator("#curve")).to_be_hidden()
    expect(tab.locator("#aim")).to_be_hidden()

    dates = "predictions made from 2026-01-01 21:0"
    for part in ("scope", "maturity", "precision", "confusion-card", "ranking-card", "calibration"):
        assert dates in tab.inner_text(f"#{part}")
    assert serious_faults(tab) == []

    tab.click(".alert >> text=Open the incident")
    expect(tab.locator("#unsettled")).to_contain_text("Too early to count any figure but recall")
    during = {row[0]: row[2] for row in rows(tab, "incident-change")}
    assert [during[name] for name in ("Precision", "F1", "Labelled positive")] == [DASH] * 3
    assert during["Recall"] == "0.300"
    assert "1.000" not in tab.inner_text("main")
    assert not re.search("No threshold|a threshold of", tab.inner_text("#incident-answers"))


@pytest.mark.parametrize("unlabelled", ["negative", "served"])
def test_a_fall_in_precision_shows_the_rule_s_estimate_and_no_now(tab, opened, unlabelled):
    opened(unlabelled, "precision")
    figures = tab.text_content(".alert .now")
    [during] = re.findall(r"^Precision: before 0.800, during (\S+) \(estimated\) · alert limit", figures)
    assert float(during) == pytest.approx(0.3, abs=0.15)
    assert "too early to count" in point(tab, "precision", 0.7)
    assert is_drawn(tab, "recall") == tab.is_visible("#tradeoff") == (unlabelled == "negative")

    pick(tab, format_time(NOW - 6 * HOUR))
    expect(tab.locator("#unsettled")).to_contain_text("since 2026-01-01 22:00 have only their reported")
    assert DASH in tab.locator("#precision .figure, #precision .other-figure").all_text_contents()
    for card in ("confusion-card", "ranking-card", "calibration"):
        expect(tab.locator(f"#{card}")).to_be_hidden()
    tab.click("text=Show the part before 2026-01-01 22:00")
    expect(tab.locator("#confusion-card")).to_be_visible()
    expect(tab.locator("#precision .figure")).to_have_text("0.800")
    expect(tab.locator("#curve")).to_be_visible()


def test_an_incident_older_than_the_wait_has_the_figure_of_its_latest_settled_predictions(tab, opened):
    opened("served", "precision", wait="1h")
    assert re.search(
        r"latest 0\.300 \(of \d+ predicted from .* to (2026-01-02 )?01:00\)", tab.text_content(".alert")
    )


def test_a_few_labels_are_not_written_as_none(tab, live, drive):
    live(drive(alerts=[]).feed([*(P(str(n), START, 1) for n in range(300)), L("0", START, 1)]))
    expect(tab.locator("#scope")).to_contain_text("0.3% of 300 predictions labelled")
