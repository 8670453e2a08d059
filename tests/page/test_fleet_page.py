"""The list of tasks, in a browser."""

from contextlib import ExitStack
from dataclasses import replace

from playwright.sync_api import expect

from tests.outputs.test_fleet import AWKWARD, build_fleet


def test_it_lists_the_worst_first_refreshes_and_links_both_ways(tab, server, tmp_path):
    with ExitStack() as stack:
        fleet = build_fleet(tmp_path, stack)
        server.publish(fleet)
        tab.clock.install()
        tab.goto(server.url)
        names, rows = tab.locator("#tasks td:first-child a"), tab.locator("#tasks tr")
        expect(names).to_have_text([AWKWARD, "fraud", "topics", "ads"])
        expect(rows.nth(1)).to_contain_text("fraud.yaml: <i>windows</i>: bad")
        expect(rows.nth(3).locator(".ratio")).to_have_text(["0.950", "0.760"])

        server.publish(replace(fleet, stopped={}))
        tab.clock.fast_forward(5000)
        expect(names).to_have_text([AWKWARD, "topics", "ads"])
        expect(tab.locator("#silence")).to_be_hidden()

        rows.first.get_by_role("link", name="precision of m").click()
        expect(tab.locator("#task")).to_have_text(AWKWARD)
        expect(tab.locator("#incident-title")).to_be_visible()
        tab.get_by_role("link", name="All tasks").click()
        expect(names).to_have_count(3)

        tab.route("**/*", lambda route: route.fulfill(body="a proxy's own page"))
        tab.clock.fast_forward(5000)
        expect(tab.locator("#silence")).to_be_visible()
        expect(names).to_have_count(3)
