"""Incidents and periods in one replayed file. Expected figures are counted from its rows."""

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics import precision_score, recall_score

from monitor.outputs.page import PageLimits, render_page
from monitor.outputs.report import build_report
from monitor.outputs.status import Reading, Status
from monitor.units import MINUTE
from tests.driver import START
from tests.oracle import L, P
from tests.page import incident_file
from tests.page.incident_file import BEGAN, ENDED
from tests.page.reading import cut_off, pick, rows, scrolls_sideways, serious_faults, window

pytestmark = pytest.mark.system

DATA = incident_file.outcomes()
BEFORE, DURING = DATA.time < BEGAN, (DATA.time >= BEGAN) & (DATA.time < ENDED)
IN_DE = DATA.country == "DE"


def minutes(first, past):
    return (DATA.time >= START + first * MINUTE) & (DATA.time < START + past * MINUTE)


def precision(chosen, threshold=0.5):
    return f"{precision_score(DATA.truth[chosen], DATA.score[chosen] >= threshold):.3f}"


def false_positives(chosen, threshold=0.5):
    return {f"p{n}" for n in np.flatnonzero(chosen & ~DATA.truth & (DATA.score >= threshold))}


def listed(tab):
    return set(tab.locator("#false-positives .id").all_text_contents())


@pytest.fixture
def incident(tab, incident_url):
    tab.goto(incident_url)
    tab.click("#resolved button")


@pytest.mark.usefixtures("incident")
def test_an_incident_says_what_where_when_and_what_to_do(tab):
    assert tab.text_content("#sources") == "data.jsonl · 2026-01-01 00:00 to 01:29 UTC"
    assert (
        tab.text_content("#incident-title")
        == f"Precision fell from {precision(BEFORE)} to {precision(DURING)} for m"
    )
    where, when, _, action = tab.locator("#incident-answers dd").all_text_contents()
    assert where.startswith("country DE (")
    assert when.startswith("It affected the predictions made from about 2026-01-01 00:40 to 2026-01-01 01:00")
    assert action.startswith("Find out what changed in country DE.")
    changes = {row[0]: row[1:3] for row in rows(tab, "incident-segments")}
    assert changes["DE"] == [precision(BEFORE & IN_DE), precision(DURING & IN_DE)]
    assert changes["web"] == [precision(each & (DATA.device == "web")) for each in (BEFORE, DURING)]

    for _, threshold, shown, *_ in rows(tab, "advice"):
        assert shown == precision(DURING, float(threshold))
    tab.click("#incident-answers button")
    offered = float(tab.text_content("#threshold-value"))
    assert float(precision(DURING, offered)) >= 0.85 > float(precision(DURING, round(offered - 0.01, 2)))
    assert action.endswith(
        f"recall at {recall_score(DATA.truth[DURING], DATA.score[DURING] >= offered):.3f}."
    )


@pytest.mark.usefixtures("incident")
def test_mistakes_follow_the_period_segment_and_threshold(tab):
    def check(wrong):
        assert tab.text_content("#false-positives-count") == f"10 of {len(wrong):,}"
        assert len(listed(tab) & wrong) == 10

    check(false_positives(DURING))
    tab.fill("#threshold", "0.8")
    check(false_positives(DURING, 0.8))
    tab.click("#incident-segments >> text=FR")
    tab.fill("#threshold", "0.3")
    assert tab.text_content("#false-positives-count").endswith(" kept")
    assert len(listed(tab) & false_positives(DURING & (DATA.country == "FR"), 0.3)) == 10
    assert listed(tab) - false_positives(DURING)
    tab.click("text=show the model's own")
    check(false_positives(DURING & (DATA.country == "FR")))
    pick(tab, "2026-01-01 00:05", "2026-01-01 00:38")
    check(false_positives(minutes(5, 38) & (DATA.country == "FR")))


def test_a_period_is_dragged_or_typed_and_the_url_holds_it(tab, incident_url):
    tab.goto(incident_url)
    tab.click("#windows >> text=1h")
    whole = [rows(tab, part) for part in ("segments", "breakdowns", "confusion", "advice")]
    pick(tab, "2026-01-01 00:30")
    assert [rows(tab, part) for part in ("segments", "breakdowns", "confusion", "advice")] == whole

    box = tab.locator("#recall-chart .u-over").bounding_box()
    tab.mouse.move(box["x"] + box["width"] * 5 / 59, box["y"] + 30)
    tab.mouse.down()
    tab.mouse.move(box["x"] + box["width"] * 19 / 59, box["y"] + 30, steps=4)
    tab.mouse.up()
    expect(tab.locator("#scope")).to_have_text("3,000 outcomes from 2026-01-01 00:35 to 00:50")
    tab.fill("#threshold", "0.7")
    tab.reload()
    assert rows(tab, "what-if")[0][1:3] == [precision(minutes(35, 50), each) for each in (0.5, 0.7)]

    for _ in range(3):
        tab.go_back()
    expect(tab.locator("#from")).to_have_value("")
    assert (window(tab), tab.input_value("#threshold")) == ("1h", "0.5")
    tab.go_forward()
    expect(tab.locator("#scope")).to_contain_text("12,000 outcomes")

    for start, stop, problem in [
        ("2026-02-30", "", "“2026-02-30” is not a time."),
        ("-5m", "-1h", "The period must start before it ends."),
        ("2027-01-01", "", "There are no counts in that period."),
    ]:
        pick(tab, start, stop)
        expect(tab.locator("#problem")).to_contain_text(problem)
    tab.goto(f"{incident_url}#incident=0123")
    expect(tab.locator("#missing")).to_contain_text("There is no incident with the id “0123”")


@pytest.mark.parametrize(("limit", "step", "segmented"), [(3500, "5 min", True), (1300, "15 min", False)])
def test_a_file_with_too_many_counts_takes_a_longer_step(tab, drive, tmp_path, limit, step, segmented):
    events = []
    for row in incident_file.records():
        id, time, score, segment = row["id"], row["timestamp"], row["score"], (row["country"], row["device"])
        events += [
            P(id, time, int(score >= 0.5), "m", score=score, segment=segment),
            L(id, time, int(row["label"])),
        ]
    driver = drive(segments=["country", "device"], alerts=[]).feed(events, int(DATA.time[-1]))
    status, page = Status(driver.engine.snapshot(), Reading()), tmp_path / "page.html"
    page.write_bytes(render_page(status, build_report(status), PageLimits(stored_counts=limit)))
    tab.goto(page.as_uri())
    pick(tab, "2026-01-01 00:31", "2026-01-01 00:44")
    assert tab.text_content("#scope") == "3,000 outcomes from 2026-01-01 00:30 to 00:45"
    assert tab.text_content("#precision .figure") == precision(minutes(30, 45))
    assert f"in steps of {step}" in tab.text_content("#caps")
    assert (
        tab.is_visible("#segments") == segmented == ("no room for segments" not in tab.text_content("#caps"))
    )


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_every_view_fits_and_is_accessible(tab, incident_url, width, scheme):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(color_scheme=scheme)
    tab.goto(incident_url)
    for opener in ("#windows >> text=1h", "#resolved button"):
        tab.click(opener)
        assert (serious_faults(tab), cut_off(tab), scrolls_sideways(tab)) == ([], [], False)
    expect(tab.get_by_role("slider", name="Flag scores from")).to_be_visible()
    expect(tab.locator("#resolved >> text=2026-01-01 00:40 to 01:00")).to_be_visible()
    expect(tab.locator("#false-positives td").last).to_be_visible()


@pytest.mark.usefixtures("incident")
def test_print_is_light_and_whole_and_has_no_controls(tab):
    tab.emulate_media(media="print", color_scheme="dark")
    tab.set_viewport_size({"width": 720, "height": 1000})
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert [tab.is_visible(part) for part in ("#period", "#threshold", "#scope", "#advice")] == [
        False,
        False,
        True,
        True,
    ]
    assert cut_off(tab) == []
