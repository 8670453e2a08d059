"""The terminal, the log and the notices speak of alerts in the page's words."""

import re
from io import StringIO

from rich.console import Console

from monitor.outputs.page.notices import notices
from monitor.outputs.prometheus.alert_text import describe
from monitor.outputs.report import build_report
from monitor.outputs.status import Reading, Status
from monitor.outputs.terminal import print_report
from monitor.units import DAY, MINUTE
from tests.driver import START, confusion, pairs

JARGON = re.compile(r"(?i)floor|ceiling|(?<!`)baseline|armed")


def said_of(driver):
    status, printed = Status(driver.engine.snapshot(), Reading()), StringIO()
    report = build_report(status)
    print_report(report, Console(file=printed))
    titles = [title for title, _ in notices(status, report)]
    return "\n".join([printed.getvalue(), *titles, *map(describe, status.snapshot.alerts.alerts)])


def test_an_alert_names_the_limit_that_it_crossed(drive):
    falls = {"metric": "precision", "drop": 0.1, "baseline": 0.9}
    rises = {"metric": "flag_rate", "change": 2, "baseline": 0.1}
    driver = drive(alerts=[falls, rises, {"metric": "recall", "drop": 0.05}])
    for time in range(START, START + 5 * MINUTE, MINUTE):
        driver.feed(pairs(confusion(tp=200, fp=200, tn=400), time), time + MINUTE)
    said = said_of(driver)
    assert re.search(r"figure +alert limit", said) and "still learning" in said
    assert re.search(r"precision_drop .* 0\.500 +0\.800 ", said)
    assert re.search(r"flag_rate_change .* 0\.500 +0\.200 ", said)
    assert JARGON.findall(said) == []


def test_a_rule_with_too_little_data_says_so(drive):
    said = said_of(drive().feed(pairs(confusion(tp=1))).feed(watermark=START + 3 * DAY))
    assert "too little data to fire" in said
    assert JARGON.findall(said) == []
