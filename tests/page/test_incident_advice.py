"""While an incident fires, advice is the incident's own or there is none. Its times cannot mislead."""

import pytest
from playwright.sync_api import expect

from monitor.outputs.page import incidents, render_page
from monitor.outputs.report import build_report
from monitor.outputs.status import Reading, Status
from monitor.units import MINUTE
from tests.driver import START, confusion, pairs
from tests.oracle import L, P
from tests.page.reading import rows

pytestmark = pytest.mark.system

RULE = {"metric": "precision", "below": 0.8}
HEALTHY = {0.9: confusion(tp=190), 0.6: confusion(fp=10), 0.2: confusion(fn=10, tn=300)}
BROKEN = {0.9: confusion(tp=120), 0.8: confusion(fp=120), 0.2: confusion(fn=80, tn=190)}
TARGET = "#window=1h&precision=0.9"  # 0.61 would do for the whole hour


def broken_in_de(drive, rule):
    driver = drive(alerts=[rule], segments=["country"])
    for minute in range(33):
        time = START + minute * MINUTE
        for country, by_score in {"DE": HEALTHY if minute < 30 else BROKEN, "FR": HEALTHY}.items():
            for score, outcomes in by_score.items():
                driver.feed(
                    pairs(outcomes, time, f"{country}{score}-", score=score, segment=(country,)), time
                )
    return driver


def saved(driver, folder):
    status = Status(driver.engine.snapshot(), Reading())
    (folder / "page.html").write_bytes(render_page(status, build_report(status)))
    return (folder / "page.html").as_uri()


@pytest.mark.parametrize("rule", [RULE, RULE | {"segment": {"country": "*"}}], ids=["model", "segment"])
def test_a_saved_page_and_a_live_one_advise_from_the_incident(tab, live, server, drive, tmp_path, rule):
    driver = broken_in_de(drive, rule)
    live(driver)
    for address in (f"http://{server.address}/", saved(driver, tmp_path)):
        tab.goto(address + TARGET)
        expect(tab.locator("#tradeoff-scope")).to_contain_text("00:30:00")
        expect(tab.locator("#threshold-value")).to_have_text("0.81")
        assert rows(tab, "what-if")[0][1:3] == [f"{310 / 440:.3f}", "1.000"]  # of both countries


def test_there_is_no_advice_where_the_page_lacks_the_incidents_scores(tab, drive, tmp_path, monkeypatch):
    monkeypatch.setattr(incidents, "_MAX_CURVES", 0)
    tab.goto(saved(broken_in_de(drive, RULE), tmp_path) + TARGET)
    expect(tab.locator("#tradeoff")).to_be_hidden()
    tab.click("#no-advice button")
    expect(tab.locator("#advice")).to_contain_text("0.81")
    expect(tab.locator("#no-advice")).to_be_hidden()


def test_an_alert_that_fires_after_the_fall_is_over_says_so(tab, drive, tmp_path):
    driver, delay = drive(alerts=[RULE]), 20
    for minute in range(120):
        time, made = START + minute * MINUTE, minute - delay
        events = [P(f"{minute}-{n}", time, int(n < 200)) for n in range(300)]
        right = 100 if 60 <= made < 65 else 190
        events += [L(f"{made}-{n}", time, int(n < right)) for n in range(300) if made >= 0]
        driver.feed(events, time + MINUTE)
    [alert] = driver.report()["alerts"]
    assert alert["ended_at"] < alert["fired_at"] < alert["resolved_at"]
    fired, resolved = (alert[key][:19].replace("T", " ") for key in ("fired_at", "resolved_at"))

    tab.goto(saved(driver, tmp_path))
    assert tab.locator("#resolved th").all_text_contents()[4:7] == [
        "Predictions affected",
        "Alert fired",
        "Alert resolved",
    ]
    assert rows(tab, "resolved")[0][4:7] == ["2026-01-01 01:00 to 01:05", fired, resolved]
    tab.click("#resolved button")
    expect(tab.locator("#incident-answers")).to_contain_text(
        f"fired afterwards, once it had the evidence, at {fired}"
    )
