"""A fleet that takes longer to render than a scrape may."""

from dataclasses import replace
from types import SimpleNamespace

from monitor.outputs.page import fleet as fleet_page
from monitor.outputs.prometheus import budget
from monitor.outputs.report import build_report
from monitor.outputs.status import FleetStatus, Pipeline, Reading, Status
from monitor.outputs.web.documents import FleetDocuments
from monitor.units import SECOND
from tests.driver import confusion, pairs, values_of


def test_no_scrape_times_out_and_every_task_is_seen_to_run(drive, monkeypatch):
    clock, snapshot = SimpleNamespace(now=0), drive().feed(pairs(confusion(tp=1))).engine.snapshot()

    def slowly(status, **options):
        clock.now += 2 * SECOND
        return build_report(status, **options)

    def fleet(caught_up):
        named = (
            replace(snapshot, config=snapshot.config.model_copy(update={"name": name})) for name in "abcdefg"
        )
        return FleetStatus(
            {each.config.name: Status(each, Reading(), Pipeline(True, caught_up)) for each in named}
        )

    def scrape(status):
        started = clock.now
        text = documents.metrics.render(status, {}, []).decode()
        assert clock.now - started < 10 * SECOND
        assert values_of(text, "task_running") == values_of(text, "build_info") == [1] * 7
        return values_of(text, "caught_up")

    for module in (budget, fleet_page):
        monkeypatch.setattr(module, "build_report", slowly)
    documents, behind, caught_up = FleetDocuments(lambda: clock.now), fleet(False), fleet(True)
    assert [len(scrape(behind)) for _ in range(3)] == [3, 6, 7]
    assert [sum(scrape(caught_up)) for _ in range(3)] == [3, 6, 7]
    assert [documents.page.render(caught_up, {}, []).count(b">Loading<") for _ in range(3)] == [4, 1, 0]
