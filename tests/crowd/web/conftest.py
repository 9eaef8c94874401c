"""Fixtures for headless Chromium. MUSFA_SCREENSHOTS names a directory for page screenshots."""

import os
import shutil
import socket
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from crowd.storage.study import Study
from crowd.web.server import create_app

PHONE_OPTIONS = {"viewport": {"width": 375, "height": 553}, "is_mobile": True, "has_touch": True}
DESKTOP_OPTIONS = {"viewport": {"width": 1000, "height": 620}}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def site_socket():
    """A loopback socket that refuses connections until `serve_site` is called."""
    with socket.socket(proto=socket.IPPROTO_TCP) as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket


@pytest.fixture
def serve_site(study, site_socket):
    """Serve the study from a thread of this process, and return the site's URL."""
    with ExitStack() as cleanup:

        def start_thread(**options):
            app = create_app(Study(study.directory), **options)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
            thread = threading.Thread(target=server.run, args=([site_socket],))
            site_socket.listen()
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{site_socket.getsockname()[1]}"

        yield start_thread


@pytest.fixture
def open_page(serve_site, browser):
    """Open a page that must make no request outside the site and throw no uncaught error."""
    site_url, contexts, unexpected = serve_site(), [], []

    def create_page(device, **options):
        options |= {"phone": PHONE_OPTIONS, "desktop": DESKTOP_OPTIONS}[device]
        contexts.append(browser.new_context(base_url=site_url, **options))
        page = contexts[-1].new_page()
        # A test's own route for an external URL takes precedence over this one.
        page.route(lambda url: site_url not in url, lambda route: unexpected.append(route.request))
        page.on("pageerror", lambda error: unexpected.append(error))
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert not unexpected


@pytest.fixture(scope="session")
def expect_section():
    """Wait for the element with an id, and assert that the page does not scroll horizontally."""

    def assert_visible(page, element_id):
        expect(page.locator(f"#{element_id}")).to_be_visible()
        width = page.viewport_size["width"]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if directory := os.environ.get("MUSFA_SCREENSHOTS"):
            page.screenshot(path=Path(directory) / f"{element_id}-{width}.png", full_page=True)

    return assert_visible


@pytest.fixture(scope="session")
def play_to_end():
    def play_clip(page):
        page.evaluate("document.getElementById('clip-audio').playbackRate = 16")
        page.locator("#play").press("Space")
        expect(page.locator("#answer-no-change")).to_be_enabled()

    return play_clip
