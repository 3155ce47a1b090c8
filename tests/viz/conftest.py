import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.fail("these tests need chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def blank_page(browser):
    """It fails the test on an error in a script, or a request to anywhere but a file."""
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda sent: sent.url.startswith("file:") or problems.append(sent.url))
    yield page
    assert problems == [] and "hacked" not in page.title()
    page.close()
