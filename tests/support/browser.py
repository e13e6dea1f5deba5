"""A headless Chromium that can connect only to 127.0.0.1."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.servers import require_program

FLAGS = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=require_program("chromium"), args=FLAGS
        )
        yield browser
        browser.close()
