"""One choice keeps the others, and the page says truly what it covers."""

import pytest
from playwright.sync_api import expect

from monitor.outputs.report.periods import parse_bounds
from monitor.units import DAY, MINUTE
from tests.driver import START, confusion, pairs
from tests.page.reading import chosen, pick, rows
from tests.page.test_incident_page import DATA, IN_DE, minutes, precision
from tests.page.test_live_page import BY_COUNTRY, falling

pytestmark = pytest.mark.system


def test_another_model_keeps_the_time_of_the_incident(tab, live, drive, server):
    driver = drive(**BY_COUNTRY).feed(pairs(confusion(tp=40), START, "early", model="other"), START)
    falling(driver).feed(
        pairs(confusion(tp=7), START + 13 * MINUTE, "late", model="other"), START + 13 * MINUTE
    )
    [alert] = driver.report()["alerts"]
    live(driver, f"http://{server.address}/#incident={alert['id']}")
    expect(tab.locator("#from")).to_have_value("2026-01-01 00:10")
    tab.select_option("#model", label="other")
    expect(tab.locator("#scope")).to_have_text("7 outcomes from 2026-01-01 00:10 to 00:14")
    assert chosen(tab) == "other"


def test_a_healthy_past_does_not_fire_and_an_empty_period_keeps_its_times(tab, live, drive):
    live(falling(drive(**BY_COUNTRY)))
    pick(tab, "00:02", "00:12")
    expect(tab.locator("#scope")).to_contain_text("3,000 outcomes")
    expect(tab.locator("#precision")).to_contain_text("firing")
    pick(tab, "00:02", "00:08")
    expect(tab.locator("#scope")).to_contain_text("1,800 outcomes")
    assert "firing" not in tab.inner_text("#figures") and "fires" not in tab.inner_text("#figures")
    for start, stop, text in [
        ("2025-03-01", "2025-03-01", "from 2025-03-01 00:00 to 2025-03-02 00:00"),
        ("", "2025-04-01", "before 2025-04-01 00:00"),
        ("2027-01-01", "", "from 2027-01-01 00:00 on"),
    ]:
        pick(tab, start, stop)
        expect(tab.locator("#drained")).to_have_text(f"m has no outcomes {text}.")


def test_times_are_read_as_the_page_prints_them(tab, incident_url):
    tab.goto(incident_url)
    for start, stop, text in [
        ("2026-01-01 00:35", "00:50", "00:35 to 00:50"),
        ("00:40:00", "2026-01-01 01:00:00 UTC", "00:40 to 01:00"),
        ("-1h15m", "-30 min", "00:14 to 01:00"),
        ("2026-01-01", "2026-01-01", "00:00 to 01:30"),
    ]:
        pick(tab, start, stop)
        assert tab.text_content("#scope").endswith(f"from 2026-01-01 {text}")
    for text in ("-", "-1h30", "UTC", "25:00", "-1M", "1h-"):
        pick(tab, text)
        assert tab.text_content("#problem").startswith(f"“{text}” is not a time.")


def test_the_same_date_twice_is_that_day_in_a_query_too():
    assert parse_bounds("2026-01-01", "2026-01-01").at(START) == (START, START + DAY)


def test_a_segment_narrows_the_figures_and_the_matrix(tab, incident_url):
    tab.goto(incident_url)
    tab.click("#breakdowns >> text=DE")
    assert tab.text_content("#precision .figure") == precision(IN_DE)
    assert tab.text_content("#precision .bounds")
    assert (
        rows(tab, "confusion")[1][0] == f"{(IN_DE & DATA.truth & (DATA.score >= 0.5)).sum():,}true positives"
    )
    expect(tab.locator("#segment")).to_be_in_viewport()
    pick(tab, "00:40", "01:00")
    assert tab.text_content("#precision .figure") == precision(IN_DE & minutes(40, 60))
    tab.click("text=Clear the segment")
    assert tab.text_content("#precision .figure") == precision(minutes(40, 60))


def test_a_link_to_a_threshold_leads_to_its_table(tab, incident_url):
    tab.goto(incident_url)
    tab.click("#resolved button")
    tab.click("#incident button[data-choose*=threshold]:has-text('threshold of')")
    expect(tab.locator("#what-if")).to_be_in_viewport(ratio=1)


def test_the_header_says_live_only_while_it_is(tab, live, drive):
    driver = drive().feed(pairs(confusion(tp=5)))
    for word, pipeline in [("Stale", {"connected": False}), ("Behind", {"caught_up": False}), ("Live", {})]:
        live(driver, **pipeline)
        expect(tab.locator("#as-of")).to_contain_text(word)


def test_a_first_run_is_complete_since_its_first_event(tab, live, drive):
    driver = drive().feed()
    driver.engine.note_read_from(START - 28 * DAY)
    live(driver.feed(pairs(confusion(tp=5), START + MINUTE), START + 2 * MINUTE))
    tab.click("#windows >> text=all")
    assert tab.text_content("#scope").endswith("complete since 00:01:00")


def test_on_a_phone_a_finger_picks_a_period_and_a_cut_list_says_so(tab, incident_url):
    tab.set_viewport_size({"width": 360, "height": 700})
    device = tab.context.new_cdp_session(tab)
    device.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    tab.goto(f"{incident_url}#from=00:00&to=01:00")
    plot = tab.locator("#recall-chart .u-over")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    for kind, minute in (("touchStart", 10), ("touchMove", 20), ("touchMove", 39)):
        point = {"x": box["x"] + box["width"] * minute / 59, "y": box["y"] + 30}
        device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(tab.locator("#scope")).to_have_text("6,000 outcomes from 2026-01-01 00:10 to 00:40")

    tab.click("#false-positives-note button")
    mistakes = tab.locator("#false-positives")
    assert "Scroll for more" in mistakes.evaluate("list => getComputedStyle(list, '::after').content")
    mistakes.evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(mistakes).to_have_class("scroll")
