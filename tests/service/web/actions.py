"""Locators, user actions and assertions for the web UI."""

import json
import subprocess

import numpy as np
from playwright.sync_api import expect

from tests.service.serving import make_environment
from tests.service.web.data import API_KEY

# Strokes, as fractions of the preview's width and height.
SEVEN_STROKE = [(0.33, 0.25), (0.66, 0.25), (0.45, 0.8)]
ZERO_STROKE = [
    (0.5 + 0.14 * np.sin(angle), 0.5 - 0.3 * np.cos(angle))
    for angle in np.linspace(0, 2 * np.pi, 13)
]
SMALL_VIEWPORT = {"width": 900, "height": 300}  # loads few thumbnails


def get_phone_options(width=360, height=667):
    return {"viewport": {"width": width, "height": height}, "has_touch": True, "is_mobile": True}


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_input(page, label):
    return page.get_by_label(label, exact=True).and_(page.locator(":is(input, select):visible"))


def get_prompt(page):
    return page.locator("#prompt")


def get_notices(page):
    return page.locator("#notices")


def get_result_names(page):
    return page.locator("#items .name")


def open_view(page, view):
    page.get_by_role("link", name=view, exact=True).click()


def submit_prompt(page, button_name):
    get_button(get_prompt(page), button_name).click()


def submit_input(page, label, text):
    get_input(page, label).fill(text)
    get_input(page, label).press("Enter")


def undo_operation(page, expected_notice="Restored"):
    get_button(page, "Undo").click()
    expect(get_notices(page)).to_contain_text(expected_notice)


def choose_files(page, button_name, files):
    with page.expect_file_chooser() as chooser:
        get_button(page, button_name).click()
    chooser.value.set_files(files)


def to_viewport_points(page, points):
    """Convert `points` from fractions of the preview's size to viewport coordinates."""
    expect(page.locator("#preview")).to_be_visible()
    box = page.locator("#preview").bounding_box()
    return [
        {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in points
    ]


def draw_stroke(page, points, release=True):
    first_point, *other_points = to_viewport_points(page, points)
    page.mouse.move(**first_point)
    page.mouse.down()
    for point in other_points:
        page.mouse.move(**point)
    if release:
        page.mouse.up()


def draw_touch_stroke(page, points):
    session = page.context.new_cdp_session(page)
    for index, point in enumerate(to_viewport_points(page, points)):
        event_type = "touchMove" if index else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def drop_paths(page, selector, paths):
    """Drop files and directories on `selector`, as a file manager does."""
    expect(page.locator(selector)).to_be_visible()
    box = page.locator(selector).bounding_box()
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    event = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2, "data": data}
    session = page.context.new_cdp_session(page)
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type} | event)


def paste_image(page, file, text=None):
    """Write the PNG `file`, and `text` if given, to the clipboard, and press Ctrl-V."""
    page.evaluate(
        """([bytes, text]) => navigator.clipboard.write([new ClipboardItem({
            "image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"}),
            ...(text && {"text/plain": text}),
        })])""",
        [list(file["buffer"]), text],
    )
    page.keyboard.press("Control+V")


def run_curl_command(page, directory):
    """Copy the web UI's curl command, run it in `directory`, and return the parsed response."""
    get_button(page, "Copy").click()
    expect(get_button(page, "Copied")).to_be_visible()
    script = page.evaluate("navigator.clipboard.readText()")
    assert API_KEY not in script
    env = make_environment(api_key=API_KEY) | {"no_proxy": "*"}
    process = subprocess.run(
        ["sh", "-ec", script], cwd=directory, env=env, capture_output=True, check=True
    )
    return json.loads(process.stdout)


def expect_loaded_images(images, count):
    expect(images).to_have_count(count)
    for image in images.all():
        expect(image).not_to_have_js_property("naturalWidth", 0)


def expect_fully_visible(element):
    """Assert that `element` is in the viewport, is not covered, and has no clipped text."""
    element.scroll_into_view_if_needed()
    expect(element).to_be_in_viewport(ratio=0.99)
    assert element.evaluate(
        """(node) => {
            const {x, y, width, height} = node.getBoundingClientRect();
            const topmost = document.elementFromPoint(x + width / 2, y + height / 2);
            return node.contains(topmost) && node.scrollWidth <= node.clientWidth;
        }"""
    ), element
