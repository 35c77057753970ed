import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.gallery.api_helpers import clear_gallery
from tests.service.serving import serve
from tests.service.web.data import API_KEY, READ_KEY

expect.set_options(timeout=60_000)  # the first request to /read loads the OCR models

FAKE_CAMERA_FLAGS = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
NO_GPU_FLAGS = ["--disable-gpu", "--disable-software-rasterizer"]  # emulating one is slow


# Not session-scoped: Playwright runs an event loop, which stops other tests from starting theirs.
@pytest.fixture(scope="package")
def browser():
    # The headless shell is the same engine without the browser's own UI, at half the CPU time.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("needs chromium-headless-shell or chromium on PATH")
    with sync_playwright() as playwright:
        flags = FAKE_CAMERA_FLAGS + NO_GPU_FLAGS
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="session")
def authenticated_server(tiny_model):
    with serve(model=tiny_model, api_key=API_KEY, read_key=READ_KEY) as server:
        server.client.headers["Authorization"] = f"Bearer {API_KEY}"
        yield server


@pytest.fixture
def photo_server(authenticated_server):
    """Serve a photo model with no labels or samples. It needs an API key."""
    yield authenticated_server
    clear_gallery(authenticated_server)


@pytest.fixture
def empty_digits_server(digits_server):
    """Serve the shipped digits model with an empty gallery."""
    yield digits_server
    clear_gallery(digits_server)


@pytest.fixture
def open_page(browser):
    """Return a function that opens a server's web UI in a new browser context.

    The test fails on a script error, a Content-Security-Policy violation or a cross-origin request.
    """
    contexts, violations = [], []

    def open_page(server, path="/", key=API_KEY, setup=lambda page: None, **context_options):
        def check_origin(request):
            if not request.url.startswith((server.url, "blob:", "data:")):
                violations.append(request.url)

        def check_console(message):
            if "Content Security" in message.text:
                violations.append(message.text)

        context = browser.new_context(**context_options)
        contexts.append(context)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page = context.new_page()
        if key and "Authorization" in server.client.headers:
            page.add_init_script(f"sessionStorage.setItem('key', {key!r})")
        page.on("request", check_origin)
        page.on("console", check_console)
        page.on("pageerror", lambda error: violations.append(error.stack))
        setup(page)
        page.goto(server.url + path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not violations
