"""An incident reads the same wherever the page tells of it."""

import re

import pytest
from playwright.sync_api import expect

from monitor.events import Reason
from monitor.outputs.page.notices import REJECTIONS
from monitor.units import MINUTE
from tests.driver import START, confusion, pairs
from tests.oracle import P
from tests.page.conftest import written
from tests.page.reading import rows

pytestmark = pytest.mark.system

RULES = [{"metric": "precision", "below": 0.8}, {"metric": "recall", "below": 0.8}]
HEALTHY = {0.9: confusion(tp=190), 0.6: confusion(fp=10), 0.2: confusion(fn=10, tn=300)}
BROKEN = {0.9: confusion(tp=120), 0.8: confusion(fp=120), 0.2: confusion(fn=80, tn=190)}


def feed(driver, minutes, by_score, model="m"):
    for minute in minutes:
        time = START + minute * MINUTE
        for score, outcomes in by_score.items():
            driver.feed(pairs(outcomes, time, f"{model}-{score}-", model=model, score=score), time)
    return driver


@pytest.fixture
def broken(drive):
    return feed(feed(drive(alerts=RULES), range(30), HEALTHY), range(30, 33), BROKEN)


def test_two_alerts_are_one_incident_with_three_figures(tab, live, broken, server):
    live(feed(broken, [33], BROKEN | {0.8: confusion(fp=180)}))
    expect(tab.locator("#incident-title")).to_have_text("Precision and recall fell for m")
    expect(tab.locator("#verdict")).to_have_text("2 alerts firing in 1 incident")
    expect(tab.locator(".alert")).to_have_count(1)
    expected = [["Precision", "0.950", f"{480 / 1020:.3f}", "0.400"], ["Recall", "0.950", "0.600", "0.600"]]
    assert [[*row[:3], row[4]] for row in rows(tab, "incident-change")[:2]] == expected
    for line, (name, before, during, now) in zip(tab.locator(".alert .now").all(), expected, strict=True):
        expect(line).to_contain_text(f"{name}: before {before}, during {during}, now {now}")

    tab.click("text=Leave the incident")
    expect(tab.locator("#figures")).to_be_visible()
    tab.reload()
    tab.click("text=Open the incident")
    expect(tab.locator("#incident")).to_be_visible()
    for alert in broken.report()["alerts"]:
        tab.goto("about:blank")
        tab.goto(f"http://{server.address}/#incident={alert['id']}")
        expect(tab.locator("#incident-title")).to_have_text("Precision and recall fell for m")

    live(feed(broken, range(34, 42), HEALTHY))
    expect(tab.locator("#resolved tbody tr")).to_have_count(1)
    assert rows(tab, "resolved")[0][2] == f"{480 / 1020:.3f}0.600"
    tab.click("text=Leave the incident")
    expect(tab.locator("#figures")).to_be_visible()


def test_another_models_alert_is_another_incident(tab, live, broken):
    for minute in (33, 34):
        feed(feed(broken, [minute], BROKEN), [minute], BROKEN, "other")
    live(broken)
    expect(tab.locator("#verdict")).to_have_text("4 alerts firing in 2 incidents")


def test_now_follows_a_rollback_at_once(tab, live, broken):
    precision = tab.locator(".alert .now").first
    live(feed(broken, [33], {0.95: confusion(tp=2)}))  # too few to speak alone
    expect(precision).to_contain_text(f"now {122 / 242:.3f} (of 242 since 00:32:00)")

    live(feed(broken, [33], HEALTHY))
    expect(precision).to_contain_text(f"now {192 / 202:.3f} (of 202 since 00:33:00)")
    expect(precision).to_contain_text("back within the limit")


def test_advice_in_a_long_window_is_what_the_incident_needs(tab, live, broken, server):
    live(broken, f"http://{server.address}/#window=1h&precision=0.9")  # 0.61 would do for the whole hour
    expect(tab.locator("#threshold-value")).to_have_text("0.81")
    assert rows(tab, "what-if")[0][1:3] == ["0.500", "1.000"]
    expect(tab.locator("#tradeoff-scope")).to_contain_text("its outcomes since 00:30:00")
    expect(tab.locator("#advice-note")).not_to_contain_text("longer window")


def test_the_alert_limit_is_the_rule_s_even_where_less_is_usual(tab, live, drive):
    driver = drive(alerts=[{"metric": "precision", "drop": 0.001}])
    live(feed(driver, range(20), {0.9: confusion(tp=16, fp=4)}))
    [rule] = driver.report()["rules"]
    lowest_usual = rule["usual_range"][0]
    assert lowest_usual < rule["floor"] - 0.002
    expect(tab.locator("#precision .note")).to_have_text(f"alert limit {rule['floor']:.3f}")

    live(feed(driver, [20], {0.9: confusion(tp=15, fp=5)}))
    expect(tab.locator("#precision-why")).to_contain_text("that is usual at this hour")


def test_no_threshold_is_advised_for_one_lucky_outcome(tab, live, drive):
    driver = feed(drive(alerts=RULES[:1]), range(30), HEALTHY)
    feed(driver, range(30, 33), {0.9: confusion(tp=120, fp=120, fn=0)})
    live(feed(driver, [33], {0.99: confusion(tp=1)}))
    expect(tab.locator("#incident-answers")).to_contain_text("No threshold would reliably have brought")
    expect(tab.locator("#advice")).to_contain_text("Best F1")
    expect(tab.locator("#advice")).not_to_contain_text("Best recall")
    tab.fill("#target", "0.9")
    tab.press("#target", "Enter")
    expect(tab.locator("#target-note")).to_contain_text("on enough outcomes")


def test_a_window_has_one_total_of_predictions(tab, live, drive, server):
    driver = drive(alerts=[], windows=["5m"])
    for step in range(33):
        time = START + step * MINUTE // 3
        driver.feed([*pairs(confusion(tp=9, fp=1, tn=9), time), P(f"waits-{step}", time, 1)], time)
    live(driver, f"http://{server.address}/#window=5m")
    expect(tab.locator("#scope")).to_contain_text(re.compile(r"of \d+ predictions labelled"))
    expect(tab.locator("#maturity")).to_contain_text("Estimates are for all predictions of the last 5m")


def test_the_words_are_plain(tab, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("id,timestamp,label\n" + "".join(f"p{n},{START},{n % 2}\n" for n in range(20)))
    predictions = [{"id": f"p{n}", "timestamp": START, "score": n / 20} for n in range(20)]
    tab.goto(written(tmp_path, [*predictions, predictions[0] | {"id": ""}], {}, labels=labels).as_uri())
    expect(tab.locator("#events")).to_contain_text("rejected for a missing or unusable id")
    expect(tab.locator("#events")).to_contain_text("an outcome is a prediction whose true class is known")
    text = tab.inner_text("body").lower()
    assert [
        word for word in ("floor", "baseline", "armed", "strays", "truly", " as served") if word in text
    ] == []
    expect(tab.locator("#ranking-note")).to_contain_text("the threshold that it was served with")
    assert set(REJECTIONS) == set(Reason)
