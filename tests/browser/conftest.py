import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.visits import Visit
from tests.processes import PATIENCE

expect.set_options(timeout=1000 * PATIENCE)


# Playwright keeps an event loop running, which must be gone before another module's async tests start.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens pages, and checks at the end that none logged an error or reached for another server."""
    visits = []

    def start(url, **options):
        visits.append(Visit(browser, url, **options))
        return visits[-1]

    yield start
    for one in visits:
        one.page.context.close()
    assert [fault for one in visits for fault in one.faults] == []
