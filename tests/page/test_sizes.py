"""Many models, many classes and long names."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.driver import START, confusion, pairs
from tests.page.reading import cut_off, pick, rows, scrolls_sideways
from tests.page.test_parity import TASKS
from tests.page.test_parity import records as awkward_records
from tests.page.test_replayed_page import records

pytestmark = pytest.mark.system


@pytest.mark.parametrize("weighted", [False, True], ids=["counted", "weighted"])
@pytest.mark.parametrize("shape", TASKS)
def test_a_period_in_a_file_has_the_report_s_averages_and_ranking(tab, replayed, shape, weighted):
    weights = {"predictions": {"fields": {"weight": "amount"}}} if weighted else {}
    page = replayed(awkward_records(shape), windows=["1h"], alerts=[], **TASKS[shape], **weights)

    def shown(span):
        tab.goto(f"{page.as_uri()}#model=uneven&ranking=all&{span}")
        tab.reload()
        cells = rows(tab, "ranking") + rows(tab, "classes")
        return [[cell.replace("*", "") for cell in row] for row in cells]

    reported = shown("window=all")
    assert len(reported) > 12
    assert shown("from=2026-01-01") == reported
    assert "from 2026-01-01" in tab.text_content("#scope")
    pick(tab, "00:02")
    assert [row[0] for row in rows(tab, "ranking")] == ["1.later too few to rank"]


def test_long_class_names_leave_every_column_in_view(tab, replayed):
    names = [f"card_payment_wrong_exchange_rate_{n}" for n in range(6)]
    outcomes = [(names[(n + (i < 9)) % 6], names[n]) for n in range(6) for i in range(200)]
    replayed(records(outcomes), classes=names)
    assert tab.locator("#confusion .column").all_text_contents() == list("123456")
    assert tab.locator("#confusion th").last.text_content() == f"{names[5]}\u00a06"
    for width, media in ((1280, "screen"), (360, "screen"), (700, "print")):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(media=media)
        assert (cut_off(tab), scrolls_sideways(tab)) == ([], False)


@pytest.mark.parametrize(("models", "held"), [(60, 60), (120, 100)])
def test_the_ranking_has_no_gap_and_each_rank_opens(tab, replayed, models, held):
    replayed([row for n in range(models) for row in records(confusion(tp=40, fp=n), model=f"m{n}")])
    tab.click("#ranking-note button")
    assert tab.locator("#ranking button").all_text_contents() == [f"m{n}" for n in range(held)]
    tab.click("#ranking button:text-is('m20')")
    assert tab.text_content("#precision .figure") == f"{40 / 60:.3f}"


def test_each_of_forty_classes_opens_in_a_file(tab, replayed):
    names = [f"c{n}" for n in range(40)]
    outcomes = [(names[(n + (i < n)) % 40], names[n]) for n in range(40) for i in range(50)]
    replayed(records(outcomes), classes=names)
    assert tab.locator("#class option").all_text_contents() == names
    tab.select_option("#class", label="c1")
    assert tab.text_content("#recall .figure") == f"{49 / 50:.3f}"
    assert "c1" in tab.locator("#confusion .column").all_text_contents()
    assert np.sum([[int(cell.replace("·", "0")) for cell in row] for row in rows(tab, "confusion")]) == 2000


def test_the_service_opens_any_of_forty_classes(tab, live, drive):
    outcomes = [((n + (i < n)) % 40, n) for n in range(40) for i in range(50)]
    live(drive(classes=[f"c{n}" for n in range(40)], alerts=[]).feed(pairs(outcomes, START)))
    assert "c1" not in [row[0] for row in rows(tab, "classes")]
    tab.select_option("#class", label="c1")
    expect(tab.locator("#recall .figure")).to_have_text(f"{49 / 50:.3f}")
