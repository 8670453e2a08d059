"""The page that the service serves, in a browser whose timers the test winds on."""

import pytest
from playwright.sync_api import expect

from monitor.units import HOUR, MINUTE
from tests.driver import START, confusion, pairs
from tests.oracle import L, P
from tests.page.reading import chosen, pick, rows, serious_faults, window

pytestmark = pytest.mark.system

FLOOR = [{"metric": "precision", "below": 0.6}]


def two_models(time=START):
    events = []
    for model, hits, score in (("good", 90, 0.9), ("fair", 70, 0.7)):
        events += pairs(confusion(tp=hits), time, f"{model}-hit", model=model, score=score)
        events += pairs(confusion(fp=100 - hits), time, f"{model}-miss", model=model, score=score - 0.15)
    return events


def test_a_refresh_keeps_the_selection_slider_and_scroll(tab, live, drive, server):
    driver = drive(alerts=FLOOR).feed(two_models())
    live(driver)
    assert chosen(tab) == "good"
    expect(tab.locator("#verdict")).to_have_text("No alerts firing")
    tab.select_option("#model", label="fair")
    tab.click("#windows >> text=1h")
    tab.fill("#threshold", "0.65")
    tab.evaluate("scrollTo(0, 400)")

    live(driver.feed(pairs(confusion(tp=100), prefix="new", model="fair", score=0.6)))
    expect(tab.locator("#precision .figure")).to_have_text("0.850")
    assert (chosen(tab), window(tab), tab.input_value("#threshold")) == ("fair", "1h", "0.65")
    assert rows(tab, "what-if")[3] == ["True positives", "170", "70", "\u2212100"]
    assert tab.evaluate("scrollY") == 400
    assert set(tab.asked) == {f"http://{server.address}/", f"http://{server.address}/?data="}


def test_it_opens_on_the_model_that_fires(tab, live, drive):
    driver = drive(alerts=FLOOR).feed(two_models())
    for time in (START + MINUTE, START + 2 * MINUTE):  # the first is tested once it is over
        driver.feed(pairs(confusion(tp=10, fp=90), time, model="poor"), time)
    live(driver)
    expect(tab.locator("#incident-title")).to_contain_text("for poor")
    tab.click("text=Leave the incident")
    expect(tab.locator("#figures")).to_be_visible()
    assert (chosen(tab), window(tab)) == ("poor", "5m")
    expect(tab.locator("#verdict")).to_have_text("1 alert firing")
    expect(tab.locator(".alert")).to_contain_text("Precision fell for poor")
    expect(tab.locator(".alert")).to_contain_text("during 0.100, now 0.100")


def test_an_empty_page_fills_and_never_looks_healthy_while_blind(tab, live, drive, server_clock):
    driver, verdict = drive(alerts=FLOOR), tab.locator("#verdict")
    live(driver, connected=False, caught_up=False)
    titles = ["Kafka is unreachable. ", "Not caught up. ", "No outcomes yet. "]
    assert tab.locator(".notice strong").all_text_contents() == titles
    expect(tab.locator("main")).to_be_hidden()

    live(driver.feed([P("first", START, 1, "fair")]))
    expect(tab.locator("#drained")).to_have_text("fair has no outcomes yet.")
    live(driver.feed(two_models()))
    expect(verdict).to_have_text("No alerts firing")
    assert chosen(tab) == "good"

    live(driver.feed(watermark=START + 2 * HOUR))
    expect(verdict).to_have_text("Predictions have stopped")

    server_clock.now += MINUTE  # with nothing published, as if the engine's loop were stuck
    tab.clock.fast_forward(5000)
    expect(verdict).to_have_text("Not caught up")


def falling(driver, start=0, stop=14):
    """Precision falls in DE from minute 10 until 20."""
    for minute in range(start, stop):
        time, wrong = START + minute * MINUTE, 90 if 10 <= minute < 20 else 2
        events = pairs(confusion(tp=50, fp=wrong, tn=100 - wrong), time, "d", model="m", segment=("DE",))
        driver.feed(
            events + pairs(confusion(tp=50, fp=2, tn=98), time, "f", model="m", segment=("FR",)), time
        )
    return driver


BY_COUNTRY = {"segments": ["country"], "alerts": [{"metric": "precision", "below": 0.7}]}


def test_a_link_opens_an_incident_that_stays_current(tab, live, drive, server):
    driver = falling(drive(**BY_COUNTRY, page={"show_ids": True}))
    [alert] = driver.report()["alerts"]
    live(driver, f"http://{server.address}/#incident={alert['id']}")
    expect(tab.locator("#incident-title")).to_have_text(
        f"Precision fell from {100 / 104:.3f} to {100 / 192:.3f} for m"
    )
    expect(tab.locator("#incident-answers")).to_contain_text("country DE (100% of the change)")
    expect(tab.locator("#false-positives-count")).to_have_text(f"10 of {4 * 92}")
    assert serious_faults(tab) == []

    live(falling(driver, 14, 16))
    expect(tab.locator("#false-positives-count")).to_have_text(f"10 of {6 * 92}")
    tab.goto(f"http://{server.address}/#incident=constructor")
    expect(tab.locator("#missing")).to_contain_text("There is no incident with the id “constructor”")
    expect(tab.locator("#precision .figure")).to_be_visible()


def test_tiles_and_the_alert_card_agree_with_the_figures(tab, live, drive):
    driver = falling(drive(**BY_COUNTRY))
    live(driver)
    tab.click("text=Leave the incident")
    expect(tab.locator("#precision .figure.bad")).to_have_text(f"{500 / (500 + 4 * 92 + 4):.3f}")
    expect(tab.locator("#precision-why")).to_be_hidden()
    tab.click("#windows >> text=1h")
    expect(tab.locator("#precision .figure.bad")).to_have_count(0)
    expect(tab.locator("#precision-why")).to_contain_text("includes outcomes from before the fall")

    worse = pairs(confusion(fp=1232), START + 13 * MINUTE, "w", model="m", segment=("DE",))
    expect(tab.locator(".alert .now")).to_contain_text(f"now {100 / 192:.3f} (of 192 since 00:13:00)")
    live(driver.feed(worse, START + 13 * MINUTE))
    expect(tab.locator(".alert .now")).to_contain_text(f"during 0.200, now {100 / 1424:.3f} (of 1,424")

    live(falling(driver, 14, 26))
    expect(tab.locator("#precision .figure.warn")).to_be_visible()
    expect(tab.locator("#precision-why")).to_contain_text("this figure includes an incident")
    assert rows(tab, "resolved")[0][7] == "recovered"


def test_a_flag_rate_incident_needs_no_labels(tab, live, drive):
    driver = drive(alerts=[{"metric": "flag_rate", "change": 2, "baseline": 0.1}])
    for minute in range(14):
        time, flags = START + minute * MINUTE, 10 if minute < 10 else 60
        driver.feed([P(f"{minute}-{n}", time, int(n < flags), "m") for n in range(100)], time)
    live(driver)
    expect(tab.locator(".alert")).to_contain_text("alert limit 0.200")
    expect(tab.locator("#incident-title")).to_have_text("The flag rate rose from 0.100 to 0.600 for m")
    expect(tab.locator("#incident-chart canvas")).to_be_visible()


def test_a_typed_period_is_asked_of_the_service(tab, live, drive):
    live(falling(drive(**BY_COUNTRY)))
    pick(tab, "2026-01-01 00:08", "2026-01-01 00:11")
    expect(tab.locator("#scope")).to_have_text("900 outcomes from 2026-01-01 00:08 to 00:11")
    assert tab.text_content("#precision .figure") == f"{300 / 400:.3f}"
    pick(tab, "-1m")
    expect(tab.locator("#scope")).to_have_text("600 outcomes from 2026-01-01 00:12 to 00:14")
    tab.go_back()
    expect(tab.locator("#scope")).to_contain_text("900 outcomes")
    assert tab.input_value("#from") == "2026-01-01 00:08"

    pick(tab, "2026-01-01 00:30", "2026-01-01 00:40")
    expect(tab.locator("#drained")).to_contain_text("m has no outcomes from")


COUNT_ANSWERS = """
const json = Response.prototype.json;
Response.prototype.json = function () {
  return json.call(this).finally(() => (window.answersRead = (window.answersRead ?? 0) + 1));
};
"""


def test_a_refresh_keeps_focus_typing_and_a_click_in_progress(tab, live, drive):
    driver = drive(alerts=FLOOR).feed(two_models())

    def refresh(prefix):
        live(driver.feed(pairs(confusion(tp=100), prefix=prefix, model="good", score=0.6)))

    tab.add_init_script(COUNT_ANSWERS)
    live(driver)
    tab.fill("#from", "2026-0")
    tab.focus("#advice >> text=Best F1")
    refresh("a")
    expect(tab.locator("#scope")).to_contain_text("200 outcomes")
    assert (tab.evaluate("document.activeElement.textContent"), tab.input_value("#from")) == (
        "Best F1",
        "2026-0",
    )

    tab.hover("#ranking >> text=fair")
    tab.mouse.down()
    refresh("b")
    tab.wait_for_function("() => window.answersRead === 2")
    tab.mouse.up()
    expect(tab.locator("#model option:checked")).to_have_text("fair")
    expect(tab.locator("#ranking")).to_contain_text("300")


def test_a_missing_topic_and_ids_that_stop_matching_are_named(tab, live, drive):
    driver, verdict = drive(alerts=FLOOR), tab.locator("#verdict .warn")
    live(driver, connected=False, caught_up=False, missing_topics=("labels",))
    expect(verdict).to_have_text("A topic is missing")
    expect(tab.locator("#notices")).to_contain_text("Waiting for predictions and labels.")

    driver.feed(two_models())
    for time in range(START + MINUTE, START + 9 * MINUTE, MINUTE):
        strangers = [(P(f"p{time}-{n}", time, 1, "good"), L(f"other{time}-{n}", time, 1)) for n in range(50)]
        driver.feed([event for pair in strangers for event in pair], time)
    live(driver)
    expect(verdict).to_have_text("Labels unmatched")


def test_held_rules_are_announced(tab, live, drive):
    live(drive(alerts=FLOOR, join={"unlabelled": "negative"}).feed([P("a", START, 1)]))
    expect(tab.locator("#verdict")).to_have_text("Quality rules are held")


def test_a_slow_answer_is_flagged_and_then_shown(tab, live, drive):
    driver, held = drive(alerts=FLOOR).feed(two_models()), []
    live(driver)
    tab.route("**/*data=*", lambda route: held.append(route))
    with tab.expect_request("**/*data=*"):
        live(driver)
    tab.clock.fast_forward(11_000)
    expect(tab.locator("#verdict")).to_have_text("The monitor is not answering")
    [slow] = held  # still the first request, and no other behind it
    slow.continue_()
    expect(tab.locator("#verdict")).to_have_text("No alerts firing")


def test_behind_a_prefix_it_says_when_the_monitor_stops_answering(tab, live, drive, server):
    root, answering = f"http://{server.address}/", True

    def proxy(route):
        if answering:
            route.fulfill(response=route.fetch(url=route.request.url.replace("tools/monitor", "")))
        else:
            route.abort()

    tab.route("**/tools/monitor*", proxy)
    driver = drive(alerts=FLOOR).feed(two_models())
    live(driver, f"{root}tools/monitor")
    answering = False
    live(driver)
    expect(tab.locator("#verdict")).to_have_text("The monitor is not answering")
    tab.evaluate("scrollTo(0, 600)")
    expect(tab.locator("#as-of >> text=Stale")).to_be_in_viewport()
    assert tab.evaluate("scrollY") > 100
    answering = True
    live(driver)
    expect(tab.locator("#verdict")).to_have_text("No alerts firing")
    assert tab.errors.pop() == "Failed to load resource: net::ERR_FAILED"


def test_ids_stay_out_of_the_page_unless_allowed(tab, live, drive):
    events = [P("private-id", START, 1), L("private-id", START, 0)]
    live(drive().feed(events))
    assert "private-id" not in tab.content()
    expect(tab.locator("#false-positives")).to_contain_text("show_ids: true")
    live(drive(page={"show_ids": True}).feed(events))
    expect(tab.locator("#false-positives .id")).to_have_text("private-id")


@pytest.mark.parametrize("classes", [2, 30])
def test_many_models_and_classes_are_capped(tab, live, drive, server, classes):
    task = {"classes": [f"c{n}" for n in range(classes)]} if classes > 2 else {}
    outcomes = [(n, n) for n in range(classes)] + [(1, 0)]
    events = [e for n in range(100) for e in pairs(outcomes, prefix=f"{n}-", model=f"m{n}", score=0.5)]
    live(drive(alerts=[], **task).feed(events))
    expect(tab.locator("#model option")).to_have_count(100)
    assert len(tab.content()) < 1_000_000
    if task:
        expect(tab.locator("#caps")).to_contain_text("24 of 30 classes")
        assert rows(tab, "confusion")[-1][-1] == "6"
    last = tab.locator("#model option").last.text_content()
    tab.select_option("#model", label=last)  # with 30 classes, it is listed but must be asked for
    expect(tab.locator("#ranking .chosen button")).to_have_text(last)
    tab.goto(f"http://{server.address}/#model=m99")
    expect(tab.locator("#model option:checked")).to_have_text("m99")
