"""Measure the web UI in Chromium, from navigation until a result is visible."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from bench.latency.timing import measure_median_ms


@contextmanager
def open_page_timer(url):
    """Yield a function that opens `fragment`, runs `action(page)` and waits for `selector`."""

    def measure_page_ms(fragment, selector, action=lambda page: None):
        def load_page():
            page.goto(f"{url}/#{fragment}")
            action(page)
            page.locator(selector).first.wait_for(timeout=300_000)

        with browser.new_page() as page:
            return measure_median_ms(load_page, 1)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield measure_page_ms
