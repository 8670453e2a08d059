"""The report's mistakes: by period and segment, and across restarts."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import monitor
from monitor.engine.checkpoint.folder import DATABASE
from monitor.errors import InputError
from monitor.outputs.status import Reading, Status
from monitor.outputs.web.documents import REPORT
from monitor.units import DAY, HOUR, MINUTE, SECOND, format_time
from tests.driver import START, row_of
from tests.oracle import L, P

SHOWN = {"page": {"show_ids": True}}
NIGHT = {"from": format_time(START + HOUR), "to": format_time(START + 7 * HOUR)}


def asked(driver, **given):
    return json.loads(REPORT.render(Status(driver.engine.snapshot(), Reading()), given, []))


def ids(report, predicted="1"):
    return {row["id"] for row in report["mistakes"] if row["predicted"] == predicted}


def listed_and_total(report, predicted="1"):
    row = row_of(report, "mistake_counts", predicted=predicted)
    return row["listed"], row["total"]


def mistaken(prefix, times, predicted=1, **fields):
    """Each is labelled eight hours later."""
    made = [P(f"{prefix}{n}", time, predicted, **fields) for n, time in enumerate(times)]
    return made + [L(each.id, each.time + 8 * HOUR, 1 - predicted) for each in made]


@pytest.fixture
def service(drive):
    night = range(START + HOUR, START + 7 * HOUR, 10 * MINUTE)
    events = mistaken("de-", night[:20], segment=("de", "a,b")) + mistaken(
        "fr-", night[21:], segment=("fr", "c")
    )
    events += mistaken("day-", range(START + 7 * HOUR, START + 8 * HOUR, MINUTE), segment=("de", "c"))
    events += mistaken("missed-", range(START, START + 12 * HOUR, 10 * SECOND), 0, segment=("de", "c"))
    return drive(**SHOWN, segments=["country", "plan"], join={"wait": "1d"}).feed(events, START + DAY)


def test_a_period_lists_its_own_mistakes_and_says_when_they_are_a_sample(service):
    report = asked(service, **NIGHT)
    assert ids(report) == {f"de-{n}" for n in range(20)} | {f"fr-{n}" for n in range(15)}
    assert listed_and_total(report) == (35, 35)
    assert listed_and_total(report, "0") == (len(ids(report, "0")), 2160)
    assert 100 < len(ids(report, "0")) < 2160
    assert listed_and_total(asked(service)) == (10, 95)


@pytest.mark.parametrize(
    ("given", "prefixes", "total"),
    [
        ({"segment": "country=de"}, {"de", "day"}, 80),
        ({"segment": "country=de", **NIGHT}, {"de"}, 20),
        ({"segment": "plan=a,b,country=de"}, {"de"}, 20),
        ({"segment": "plan=c", **NIGHT}, {"fr"}, 15),
    ],
)
def test_a_segment_narrows_the_mistakes(service, given, prefixes, total):
    report = asked(service, **given)
    assert {id.split("-")[0] for id in ids(report)} == prefixes
    assert listed_and_total(report) == (total, total)


@pytest.mark.parametrize("text", ["", "de", "shop=1", "country=de,country=fr"])
def test_an_unusable_segment_is_refused(drive, text):
    with pytest.raises(InputError, match="the fields are country"):
        asked(drive(**SHOWN, segments=["country"]), segment=text)


def test_mistakes_survive_a_restart_and_can_still_be_corrected(service):
    before = asked(service, **NIGHT)["mistakes"]
    assert asked(service.restart(), **NIGHT)["mistakes"] == before
    service.feed([L("de-3", START + DAY, 1)], START + DAY).restart()
    assert ids(asked(service, **NIGHT)) == ids({"mistakes": before}) - {"de-3"}


def test_a_checkpoint_writes_only_the_examples_that_changed(service):
    def parts():
        service.engine.checkpoint(None)
        with closing(sqlite3.connect(service.path / DATABASE)) as database:
            return set(database.execute("SELECT rowid, name FROM parts WHERE instr(data, ?)", [b'"missed-']))

    before = parts()
    service.restart().feed([L("de-19", START + DAY, 1)], START + DAY)
    after = parts()
    assert len(before) > 4
    assert 1 <= len(after - before) <= 2


@pytest.mark.parametrize("how", ["restart", "reload"])
def test_ids_leave_the_state_folder_once_they_are_not_shown(service, drive, how):
    def stored():
        return any(b"missed-" in path.read_bytes() for path in service.path.rglob("*") if path.is_file())

    service.restart()
    assert stored()
    if how == "restart":
        service.restart(page={"show_ids": False})
    else:
        hidden = service.engine.config.page.model_copy(update={"show_ids": False})
        service.engine.reconfigure(service.engine.config.model_copy(update={"page": hidden}))
    service.engine.checkpoint(None)
    assert not stored()


def test_an_edit_of_the_wait_revises_the_stored_mistakes(drive):
    events = [*mistaken("slow", [START]), P("quick", START + 8 * HOUR, 1), L("quick", START + 8 * HOUR, 0)]
    driver = drive(**SHOWN, join={"wait": "1d"}).feed(events, START + 9 * HOUR)
    assert ids(driver.report()) == {"slow0", "quick"}
    assert ids(driver.restart(join={"wait": "1h"}).report()) == {"quick"}


def test_a_replay_lists_every_mistake_of_a_short_period_long_ago():
    frame = pd.DataFrame({"id": range(20_000), "prediction": 1, "label": 0})
    frame["timestamp"] = START + MINUTE * frame.id
    period = {"start": format_time(START + HOUR + SECOND), "end": format_time(START + 7 * HOUR)}
    report = monitor.evaluate(frame, config={**SHOWN, "alerts": []}, **period).to_dict()
    assert ids(report) == set(map(str, range(60, 420)))
    assert listed_and_total(report) == (360, 360)
