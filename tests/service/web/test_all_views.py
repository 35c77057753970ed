"""Behaviour shared by all views: API keys, proxies, small screens, and /docs."""

import re

from playwright.sync_api import expect

from tests.service.web.actions import (
    drop_paths,
    expect_fully_visible,
    expect_loaded_images,
    get_button,
    get_input,
    get_notices,
    get_phone_options,
    get_result_names,
    open_view,
    submit_input,
)
from tests.service.web.data import (
    API_KEY,
    MARKUP,
    READ_KEY,
    add_item,
    list_values,
    make_digit_png,
    make_png,
    trash_item,
)


def test_api_key_is_requested_until_it_is_accepted(photo_server, open_page):
    page = open_page(photo_server, key=None)
    for key, note in [("wrong", "whoever runs the server"), (API_KEY, "not accepted")]:
        expect(page.locator("#key-note")).to_contain_text(note)
        submit_input(page, "API key", key)
    expect(page.locator("#model")).to_contain_text("tiny")
    page.reload()
    expect(page.locator("nav a").first).to_have_text("Search")
    expect(page.get_by_text("Nothing here yet")).to_be_visible()


def test_read_key_can_search_and_sees_no_edit_controls(photo_server, open_page, tmp_path):
    add_item(photo_server, make_png(0), {"price": 5})
    page = open_page(photo_server, key=READ_KEY)
    expect(page.locator("#read-only")).to_contain_text(
        "cannot change anything", use_inner_text=True
    )
    submit_input(page, "Search by text", "red")
    expect(page.locator("#total")).to_have_text("Best matches first")
    (tmp_path / "a.png").write_bytes(make_png(1)["buffer"])
    drop_paths(page, "#items", [tmp_path])
    expect(page.get_by_role("alert")).to_contain_text("cannot change anything")
    expect(page.locator("#items input")).to_be_hidden()
    get_button(page, "Open 0.png").click()
    expect(get_input(page, "Value of price")).not_to_be_editable()
    expect(page.get_by_role("button", name=re.compile("Add|Save|Delete|Remove"))).to_have_count(0)


def test_entering_the_read_key_makes_an_open_page_read_only(photo_server, open_page):
    add_item(photo_server, make_png(0))
    page = open_page(photo_server)
    expect(get_input(page, "Select 0.png")).to_be_attached()
    page.evaluate("sessionStorage.setItem('key', 'withdrawn')")
    get_button(page, "Open 0.png").click()
    submit_input(page, "API key", READ_KEY)
    expect(get_input(page, "Label")).not_to_be_editable()
    get_button(page, "Close").click()
    expect(page.locator("#read-only")).to_be_visible()
    expect(page.locator("#items input")).to_be_hidden()
    expect(page.get_by_role("link", name="Trash")).to_be_hidden()
    expect(get_button(page, "Add images")).to_be_hidden()


def test_error_messages_mention_no_route_option_or_setting(photo_server, open_page):
    """Pass real error responses through the UI's `RequestError`."""
    page = open_page(photo_server)
    image = {"files": {"file": make_png(0)["buffer"]}}
    responses = [
        photo_server.client.post("/classify", **image),
        photo_server.client.post("/classify", **image, data={"collection": "none"}),
        photo_server.client.post("/classify", **image, data={"labels": "a", "template": "b"}),
        photo_server.client.post("/classify", content=b""),
        photo_server.client.post("/gallery", **image, data={"collection": "samples"}),
        photo_server.client.post("/gallery", **image, data={"label": "x" * 600}),
        photo_server.client.post("/duplicates/keep", params={"keep": "gone", "remove": "too"}),
        photo_server.client.get("/gallery/gone"),
        photo_server.client.get("/gallery", params={"where": '{"$price": 1}'}),
        photo_server.client.get("/search", params={"q": "x" * 20_000}),
        photo_server.client.get("/trash", headers={"Authorization": f"Bearer {READ_KEY}"}),
    ]
    messages = page.evaluate(
        """async (errors) => {
            const {RequestError} = await import("./static/core/errors.js");
            return errors.map(({code, message}) => new RequestError(code, message).message);
        }""",
        [response.json()["error"] for response in responses],
    )
    for message in messages:
        assert not re.search(r"`|CLIPSERVE|GET|POST|/\w|\bid\b|could not do", message), messages


def test_ui_works_under_an_unconfigured_path_prefix(empty_digits_server, open_page):
    def handle_route(route):
        before, prefix, after = route.request.url.partition("/tools/clip")
        if prefix:
            route.fulfill(response=route.fetch(url=before + after))
        else:
            route.fulfill(status=404)

    page = open_page(
        empty_digits_server,
        "/tools/clip/#view=search",
        setup=lambda page: page.route(f"{empty_digits_server.url}/**", handle_route),
        viewport={"width": 200, "height": 300},  # loads few thumbnails
    )
    expect_loaded_images(page.locator("#items img").first, 1)
    page.locator("#results .more").dispatch_event("click")
    expect(get_result_names(page)).to_have_count(120)
    page.unroute_all(behavior="ignoreErrors")


def test_failed_startup_can_be_retried(empty_digits_server, open_page):
    page = open_page(
        empty_digits_server, setup=lambda page: page.route("**/model", lambda r: r.abort(), times=1)
    )
    expect(page.get_by_text("cannot be reached")).to_be_visible()
    get_button(page, "Try again").click()
    expect(page.locator("#drawing-pad")).to_be_visible()


def test_every_view_fits_a_phone_labels_its_controls_and_escapes_markup(photo_server, open_page):
    long_name = MARKUP + "w" * 80
    for seed in (0, 0, 1):
        add_item(
            photo_server,
            make_png(seed, f"{long_name}.png"),
            {long_name: long_name},
            label=long_name,
            collection=long_name,
        )
    trashed_item = add_item(photo_server, make_png(2, f"{long_name}.png"), label=long_name)
    trash_item(photo_server, trashed_item)
    page = open_page(photo_server, **get_phone_options(width=320))
    page.locator("#filters summary").click()
    page.get_by_role("radio", name=long_name).check()
    views = {
        "Classify": "#similar-items",
        "Teach": "#classes",
        "Duplicates": "#groups",
        "Trash": "#trashed",
        "Search": "#items",
    }
    for view, tiles in views.items():
        open_view(page, view)
        page.locator(tiles).scroll_into_view_if_needed()
        expect(page.locator(f"{tiles} .tile").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 320, view
        tree = page.locator("body").aria_snapshot()
        assert not re.search(
            r"- (button|link|\w*box|radio|img|heading)(:| \[|$)", tree, re.MULTILINE
        ), view
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_controls_are_fully_visible_on_a_phone(empty_digits_server, open_page):
    labels = ["stainless steel washers", "galvanised coach bolts"]
    for index in range(6):
        add_item(
            empty_digits_server, make_digit_png(0, index), collection="c", label=labels[index == 0]
        )
        add_item(
            empty_digits_server,
            make_digit_png(1, index),
            {"price": 5},
            collection="c",
            label=labels[1],
        )
    page = open_page(
        empty_digits_server, "/#view=teach&collection=c", **get_phone_options(360, 640)
    )
    expect(page.locator("#suspects .tile")).to_have_count(1)
    for control in page.locator("nav a, #suspects button, .class .edits button").all():
        expect_fully_visible(control)

    open_view(page, "Search")
    get_input(page, "Select 1-5.png").check()
    get_button(page, "Select all 12").click()
    expect(page.locator("#selected-count")).to_have_text("12 selected")
    for control in page.locator("#selection :is(button, p)").all():
        expect_fully_visible(control)

    get_button(page, "Clear the selection").click()
    page.locator("#items button").first.click()
    submit_input(page, "Value of price", "6")
    expect(get_notices(page)).to_contain_text("Saved")
    for name in ("Save", "Undo", "Close", "Next image"):
        expect_fully_visible(get_button(page, name))
    assert list_values(empty_digits_server, "metadata")[0] == {"price": 6}


def test_header_fits_every_viewport_width(photo_server, open_page):
    page = open_page(photo_server)
    expect(page.get_by_role("link", name="Trash")).to_be_visible()
    for width in range(320, 1200, 32):
        page.set_viewport_size({"width": width, "height": 400})
        for element in page.locator("header, nav").all():
            assert element.evaluate("node => node.scrollWidth <= node.clientWidth"), width


def test_api_docs_can_upload_a_file(empty_digits_server, open_page):
    page = open_page(empty_digits_server, "/docs")
    route = page.locator("#operations-embed-embed")
    route.locator(".opblock-summary-control").click()
    get_button(route, "Try it out").click()
    if not route.locator("input[type=file]").count():
        route.get_by_role("button", name=re.compile("Add .*item")).click()
    route.locator("input[type=file]").set_input_files(make_digit_png(7))
    with page.expect_response("**/embed*") as response:
        get_button(route, "Execute").click()
    assert len(response.value.json()["embeddings"]) == 1


def test_static_route_serves_only_ui_files_under_a_strict_policy(digits_server):
    policy = digits_server.client.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and not re.search(r"unsafe|\*|http", policy)
    assert digits_server.client.get("/static/..%2Fapp.py").json()["error"]["code"] == "not_found"
