"""Viewing and editing one item."""

import re

import pytest
from playwright.sync_api import expect

from tests.service.gallery.api_helpers import list_all_items
from tests.service.web.actions import (
    SMALL_VIEWPORT,
    expect_loaded_images,
    get_button,
    get_input,
    get_notices,
    get_prompt,
    get_result_names,
    submit_input,
    submit_prompt,
    undo_operation,
)
from tests.service.web.data import (
    MARKUP,
    add_item,
    add_items,
    list_values,
    make_png,
)
from tests.service.web.network import RequestGate, pause_clock


def get_title(page):
    return page.locator("#item-name")


def add_field(page, name, text):
    get_button(page, "Add a field").click()
    page.keyboard.insert_text(name)
    submit_input(page, "Value of the new field", text)


def expect_saved(page):
    """Wait until the form shows the stored item."""
    expect(get_input(page, "Value of the new field")).to_have_count(0)
    expect(get_input(page, "Label")).to_be_editable()


def test_item_is_displayed_and_edited_with_undo(photo_server, open_page):
    unchanged = {
        "root": "/photos",
        "path": "trip/1.png",
        "sizes": ["a, b"],
        "sku": "12",
        "note": "a\nb",
    }
    before = add_item(photo_server, make_png(1), unchanged | {"price": 5, "old": True}, id="a?b#c")
    add_item(photo_server, make_png(2))
    page = open_page(photo_server)
    get_button(page, "Open 2.png").click()
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(page.get_by_role("heading", name="1.png")).to_be_visible()
    expect(page.locator("#item-path")).to_have_text("/photos/trip/1.png")
    expect_loaded_images(page.locator("#viewer-image"), 1)

    get_input(page, "Label").fill(MARKUP)
    get_input(page, "Value of price").fill("7.50")
    get_button(page, "Remove old").click()
    get_button(page, "Add a field").click()
    page.keyboard.insert_text("tags")
    submit_input(page, "Value of the new field", "sea, sun")
    expect(get_result_names(page)).to_have_text(["2.png", MARKUP])
    edited = unchanged | {"price": 7.5, "tags": ["sea", "sun"]}
    assert list_all_items(photo_server)[1] == before | {"label": MARKUP, "metadata": edited}

    get_button(page, "Undo").click()
    expect(get_input(page, "Value of price")).to_have_value("5")
    assert list_all_items(photo_server)[1] == before
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page).not_to_have_url(re.compile("item="))


def test_arrows_cross_pages_and_back_restores_the_scroll_position(photo_server, open_page):
    add_items(photo_server, 70)
    page = open_page(photo_server, "/#view=search", viewport=SMALL_VIEWPORT)
    get_button(page, "Open 40.png").click()
    for seed in range(39, 4, -1):
        expect(get_button(page, "Next image")).to_be_visible()
        page.keyboard.press("ArrowRight")
        expect(get_title(page)).to_have_text(f"{seed}.png")
    page.keyboard.press("Escape")
    expect(get_button(page, "Open 5.png")).to_be_focused()

    def search_by_text():
        submit_input(page, "Search by text", "red")

    def search_from_the_viewer():
        get_button(page, "Open 5.png").click()
        get_button(page, "Find similar").click()

    for search in (search_by_text, search_from_the_viewer):
        expect(get_button(page, "Open 5.png")).to_be_in_viewport()
        search()
        expect(page.locator("#total")).to_have_text("Best matches first")
        assert page.evaluate("scrollY") == 0
        page.go_back()
        expect(page.locator("#total")).to_have_text("70 images")
    expect(get_button(page, "Open 5.png")).to_be_in_viewport()


def test_arrows_continue_after_an_edit_removes_the_item_from_the_list(photo_server, open_page):
    add_items(photo_server, 3, collection="inbox")
    page = open_page(photo_server, "/#view=search&collection=inbox")
    get_button(page, "Open 1.png").click()
    submit_input(page, "Collection", "done")
    expect(get_result_names(page)).to_have_text(["2.png", "0.png"])
    get_button(page, "Next image").click()
    expect(get_title(page)).to_have_text("0.png")


def test_save_is_undone_by_button_and_by_keyboard(photo_server, open_page):
    add_item(photo_server, make_png(0), label="old", id="only")
    page = open_page(photo_server, "/#view=search&item=only")

    def expect_undone():
        expect(get_notices(page)).to_contain_text("Restored")
        expect(get_input(page, "Label")).to_have_value("old")
        assert list_values(photo_server, "label") == ["old"]
        page.reload()

    get_input(page, "Label").fill("clicked twice")
    get_button(page, "Save").dblclick()
    expect(get_result_names(page)).to_have_text(["clicked twice"])
    get_button(page, "Save").click()
    get_button(page, "Undo").click()
    expect_undone()

    expect(get_input(page, "Label")).to_have_value("old")
    gate = RequestGate(page, "**/gallery/only")
    submit_input(page, "Label", "still on its way")
    page.keyboard.press("Control+z")
    gate.release()
    expect_undone()

    pause_clock(page)
    submit_input(page, "Label", "long ago")
    expect(get_notices(page)).to_contain_text("Saved")
    page.clock.run_for(60_000)
    expect(get_input(page, "Label")).to_be_editable()
    page.keyboard.type("!")
    page.keyboard.press("Control+z")  # undoes only the typing
    expect(get_input(page, "Label")).to_have_value("long ago")
    get_button(page, "Save").press("Control+z")
    expect_undone()


def test_typed_number_is_parsed_or_prompts_if_ambiguous(photo_server, open_page):
    add_item(photo_server, make_png(0), {"price": 5, "sku": "12"})
    add_item(photo_server, make_png(1), id="new")
    page = open_page(photo_server, "/#view=search&item=new")
    expect(page.locator("#known-fields option")).to_have_count(2)
    for name, text, choice, value in [
        ("price", "19,90", None, 19.9),
        ("sku", "130", None, "130"),
        ("code", "007", None, "007"),
        ("stock", "12", None, 12),
        ("cost", "19.90", "The number 19.9", 19.9),
        ("version", "1.10", "Text", "1.10"),
    ]:
        add_field(page, name, text)
        if choice:
            submit_prompt(page, choice)
        expect_saved(page)
        assert list_values(photo_server, "metadata")[0][name] == value

    for text, choice, value in [
        ("1.299,50 €", None, 1299.5),
        ("1,299", "The number 1299", 1299),
        ("ask us", "Text", "ask us"),
    ]:
        with page.expect_response(lambda response: response.request.method == "PATCH"):
            submit_input(page, "Value of price", text)
            if choice:
                submit_prompt(page, choice)
        expect_saved(page)
        assert list_values(photo_server, "metadata")[0]["price"] == value


def test_overwriting_a_field_needs_confirmation(photo_server, open_page):
    add_item(photo_server, make_png(0), {"brand": "acme"}, id="only")
    page = open_page(photo_server, "/#view=search&item=only")
    add_field(page, "brand", "other")
    expect(get_prompt(page)).to_contain_text("Replace its value “acme” with “other”?")
    submit_prompt(page, "Cancel")
    assert list_values(photo_server, "metadata") == [{"brand": "acme"}]
    get_button(page, "Save").click()
    submit_prompt(page, "Replace")
    expect_saved(page)
    assert list_values(photo_server, "metadata") == [{"brand": "other"}]
    undo_operation(page)
    assert list_values(photo_server, "metadata") == [{"brand": "acme"}]


def test_every_exit_prompts_about_unsaved_edits(photo_server, open_page):
    add_items(photo_server, 3)
    page = open_page(photo_server)
    get_button(page, "Open 2.png").click()
    get_input(page, "Label").fill("typed")
    for leave_item in [
        get_button(page, "Next image").click,
        get_button(page, "Close").click,
        get_button(page, "Find similar").click,
        lambda: page.keyboard.press("Escape"),
        page.go_back,
    ]:
        leave_item()
        submit_prompt(page, "Keep editing")
        expect(page).to_have_url(re.compile("item="))
        expect(get_input(page, "Label")).to_have_value("typed")

    with page.expect_event("dialog") as event:
        page.close(run_before_unload=True)
    event.value.dismiss()

    get_button(page, "Next image").click()
    submit_prompt(page, "Save")
    expect(get_title(page)).to_have_text("1.png")
    get_input(page, "Label").fill("dropped")
    get_button(page, "Next image").click()
    submit_prompt(page, "Discard")
    expect(get_title(page)).to_have_text("0.png")
    assert list_values(photo_server, "label") == ["typed", None, None]


@pytest.mark.parametrize("fault", ["lost", "rejected"])
def test_edits_survive_a_failed_save_and_a_concurrent_change(photo_server, open_page, fault):
    add_item(photo_server, make_png(0), id="only")
    page = open_page(photo_server, "/#view=search&item=only")
    typed = "x" * (600 if fault == "rejected" else 6)
    get_input(page, "Label").fill(typed)
    photo_server.client.patch("/gallery/only", json={"metadata": {"stock": 3}})
    if fault == "lost":
        page.route("**/gallery/only", lambda route: route.abort(), times=1)
    get_button(page, "Save").click()
    reason = "cannot be reached" if fault == "lost" else "That label cannot be used: it should have"
    expect(page.get_by_role("alert")).to_contain_text(reason)
    expect(get_input(page, "Label")).to_have_value(typed)
    submit_input(page, "Label", "short")
    expect(get_input(page, "Value of stock")).to_have_value("3")
    assert list_values(photo_server, "label") == ["short"]


def test_item_deleted_by_another_client_is_reported(photo_server, open_page):
    for seed in range(3):
        add_item(photo_server, make_png(seed), id=f"n{seed}")
    page = open_page(photo_server)
    expect_loaded_images(page.locator("#items img"), 3)
    photo_server.client.delete("/gallery/n2")
    get_button(page, "Open 2.png").click()
    expect(page.locator("#item")).to_contain_text("no longer in the gallery")
    get_button(page, "Next image").click()
    expect(get_title(page)).to_have_text("1.png")

    photo_server.client.delete("/gallery/n1")
    submit_input(page, "Label", "late")
    expect(get_notices(page)).to_contain_text("Skipped 1.png: no longer in the gallery")
    expect(get_result_names(page)).to_have_text(["0.png"])


def test_typed_date_is_stored_in_iso_format(photo_server, open_page):
    metadata = {"taken": "2020-01-01", "sold": "2021-05-06"}
    add_item(photo_server, make_png(0), metadata, id="only")
    page = open_page(photo_server, "/#view=search&item=only", locale="en-US")
    for name, text, choice, expected in [
        ("taken", "7/15/2023", None, "2023-07-15"),
        ("taken", "3/4/2023", "April 3, 2023", "2023-04-03"),
        ("sold", "15 Jul 2023", None, "2023-07-15"),
        ("sold", "never", "Text", "never"),
    ]:
        with page.expect_response(lambda response: response.request.method == "PATCH"):
            submit_input(page, f"Value of {name}", text)
            if choice:
                submit_prompt(page, choice)
        expect_saved(page)
        assert list_values(photo_server, "metadata")[0][name] == expected

    add_field(page, "due", "12/31/2024")
    expect_saved(page)
    submit_input(page, "Value of taken", "2024-02-99")
    expect(page.get_by_role("alert")).to_contain_text("“2024-02-99” is not a valid date")
    expected_metadata = {"taken": "2023-04-03", "sold": "never", "due": "2024-12-31"}
    assert list_values(photo_server, "metadata") == [expected_metadata]


def test_try_again_saves_the_form(photo_server, open_page):
    add_item(photo_server, make_png(0), id="only")
    page = open_page(photo_server, "/#view=search&item=only")
    get_input(page, "Label").fill("first")
    page.route("**/gallery/only", lambda route: route.abort())
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Could not save 0.png")
    get_input(page, "Label").fill("second")
    page.unroute("**/gallery/only")
    get_button(page.locator("#viewer"), "Try again").click()
    expect(get_notices(page)).to_contain_text("Saved 0.png")
    get_button(page, "Close").click()
    expect(page.locator("#viewer")).to_be_hidden()  # with no prompt about unsaved edits
    assert list_values(photo_server, "label") == ["second"]
