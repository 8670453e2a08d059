import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from monitor.addresses import Address
from monitor.cli import main
from monitor.outputs.status import Pipeline, Reading, Status
from monitor.outputs.web import WebLimits, WebServer
from monitor.outputs.web.documents import RenderPace
from tests.harness.programs import require
from tests.page import incident_file

PATIENCE = 60_000  # other tests share the cores, and none of these is about speed


@pytest.fixture(scope="module")
def browser():
    """Playwright holds its thread's event loop, so it must be gone before other tests run."""
    chromium = shutil.which("chromium-headless-shell") or require("chromium")  # a third of the CPU for a tab
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=chromium)) as it:
        yield it


@pytest.fixture
def tab(browser):
    """Fails the test on a console error, which a breach of the security policy is too."""
    with browser.new_context(locale="en-US") as context:
        tab = context.new_page()
        tab.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        tab.errors, tab.asked = [], []
        tab.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
        tab.on("pageerror", lambda error: tab.errors.append(error.stack))
        tab.on("request", lambda request: tab.asked.append(request.url))
        yield tab
        assert tab.errors == []


@pytest.fixture
def server_clock():
    return SimpleNamespace(now=0)


@pytest.fixture
def server(server_clock):
    """The server's loop is started and closed away from Playwright's thread."""
    address, limits = Address("127.0.0.1", 0), WebLimits(rendering=RenderPace(rest_factor=0, min_reuse=0))
    with ThreadPoolExecutor(1) as elsewhere:
        server = elsewhere.submit(WebServer, address, None, limits, lambda: server_clock.now).result()
        yield server
        elsewhere.submit(server.close).result()


@pytest.fixture
def live(tab, server):
    """Publishes a driver's state; the first call opens the page, and later ones let it refresh."""

    def show(driver, url=f"http://{server.address}/", **pipeline):
        pipeline = Pipeline(**{"connected": True, "caught_up": True} | pipeline)
        server.publish(Status(driver.engine.snapshot(), Reading(), pipeline))
        if tab.url == "about:blank":
            tab.clock.install()
            tab.goto(url)
        else:
            tab.clock.fast_forward(5000)

    return show


def written(folder, records, config, *flags, labels=None):
    data, settings, page = folder / "data.jsonl", folder / "config.yaml", folder / "page.html"
    data.write_text("\n".join(map(json.dumps, records)))
    settings.write_text(json.dumps(config))
    files = [str(file) for file in (data, labels) if file]
    assert main(["replay", *files, "--config", str(settings), "--html", str(page), *flags]) == 0
    return page


@pytest.fixture
def replayed(tab, tmp_path):
    """Opens the file that `monitor replay --html` writes."""

    def open_page(records, **config):
        page = written(tmp_path, records, config)
        tab.goto(page.as_uri())
        return page

    return open_page


@pytest.fixture(scope="session")
def incident_url(tmp_path_factory):
    return written(tmp_path_factory.mktemp("page"), incident_file.records(), incident_file.CONFIG).as_uri()
