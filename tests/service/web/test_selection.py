"""Editing several selected images."""

from playwright.sync_api import expect

from tests.service.web.actions import (
    SMALL_VIEWPORT,
    get_button,
    get_input,
    get_notices,
    get_result_names,
    submit_input,
)
from tests.service.web.data import (
    add_item,
    add_items,
    list_values,
    make_png,
)
from tests.service.web.network import RequestGate, pause_clock


def test_selection_is_labelled_and_moved_with_undo(photo_server, open_page):
    for seed in range(4):
        add_item(photo_server, make_png(seed), label="old" if seed == 2 else "")
    page = open_page(photo_server)
    get_input(page, "Select 3.png").check()
    get_button(page, "Open 1.png").click(modifiers=["Shift"])
    page.keyboard.press("l")
    submit_input(page, "New label", "new")
    expect(get_result_names(page)).to_have_text(["new", "new", "new", "0.png"])
    page.keyboard.press("Control+z")
    expect(get_result_names(page)).to_have_text(["3.png", "old", "1.png", "0.png"])

    get_input(page, "Select 0.png").check()
    get_button(page, "Move").click()
    submit_input(page, "Move to collection", "attic")
    expect(page.get_by_role("radio", name="attic 1")).to_be_visible()
    assert list_values(photo_server, "collection") == ["default"] * 3 + ["attic"]


def test_select_all_includes_items_that_are_not_loaded(photo_server, open_page):
    add_items(photo_server, 70, collection="mine")
    add_item(photo_server, make_png(70))
    page = open_page(photo_server, "/#view=search&collection=mine", viewport=SMALL_VIEWPORT)
    get_input(page, "Select 69.png").check()
    get_button(page, "Select all 70").click()
    expect(page.locator("#selected-count")).to_have_text("70 selected")
    expect(get_result_names(page)).to_have_count(60)
    get_input(page, "Select 69.png").uncheck()
    get_button(page, "Label").click()
    submit_input(page, "New label", "all")
    expect(get_notices(page)).to_contain_text("Labelled 69 images")
    assert list_values(photo_server, "label") == [None, None, *["all"] * 69]


def test_focus_moves_to_the_nearest_tile_after_a_delete(photo_server, open_page):
    add_items(photo_server, 6)
    page = open_page(photo_server)
    for selected, nearest in [((5, 3), "Open 2.png"), ((0, 1), "Open 2.png")]:
        for seed in selected:
            get_input(page, f"Select {seed}.png").check()
        get_button(page, "Delete").press("Enter")
        expect(get_button(page, f"Open {selected[0]}.png")).to_be_hidden()
        expect(get_button(page, nearest)).to_be_focused()

    get_input(page, "Select 2.png").check()
    get_button(page, "Select all 2").click()
    page.keyboard.press("Delete")
    expect(page.locator("#results > .listing :focus")).to_be_visible()


def test_write_timeout_is_reported_and_escape_dismisses_the_error(photo_server, open_page):
    add_item(photo_server, make_png(0), id="only")
    page = open_page(photo_server)
    get_input(page, "Select 0.png").check()
    pause_clock(page)
    RequestGate(page, "**/gallery/only?*")
    with page.expect_request("**/gallery/only?*"):
        get_button(page, "Delete").click()
    page.clock.run_for(30_000)
    expect(page.get_by_role("alert")).to_contain_text("Could not delete 0.png")
    get_input(page, "Select 0.png").check()
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(get_input(page, "Select 0.png")).to_be_checked()
