"""Keyboard focus. The Read view's pager is covered in test_read.py."""

from playwright.sync_api import expect

from tests.service.web.actions import (
    SMALL_VIEWPORT,
    choose_files,
    get_button,
    get_input,
    get_result_names,
    open_view,
)
from tests.service.web.data import (
    add_items,
    make_png,
)


def test_results_follow_the_search_box_in_the_tab_order(empty_digits_server, open_page):
    page = open_page(empty_digits_server, "/#view=search&text=zero", viewport=SMALL_VIEWPORT)
    first_result = page.locator("#items .tile button").first
    expect(first_result).to_be_visible()
    get_input(page, "Search by text").focus()
    for _ in range(4):  # past "Search by image", "Search" and "With curl"
        page.keyboard.press("Tab")
    expect(first_result).to_be_focused()
    get_input(page, "Search by text").press("ArrowDown")
    expect(first_result).to_be_focused()


def test_focus_moves_to_an_adjacent_control_after_undo_and_clear(photo_server, open_page):
    add_items(photo_server, 2)
    page = open_page(photo_server)
    get_input(page, "Select 1.png").check()
    page.keyboard.press("Delete")
    expect(get_result_names(page)).to_have_text(["0.png"])
    get_button(page, "Undo").press("Enter")
    expect(get_result_names(page)).to_have_count(2)
    expect(get_button(page, "Open 0.png")).to_be_focused()

    page.goto(f"{photo_server.url}/#view=search&label=cat")
    get_button(page, "Clear filters").press("Enter")
    expect(get_button(page, "Filter")).to_be_focused()

    open_view(page, "Classify")
    choose_files(page, "Choose image", make_png(0))
    expect(get_button(page, "Clear")).to_be_enabled()
    get_button(page, "Clear").press("Enter")
    expect(get_button(page, "Camera")).to_be_focused()


def test_focus_moves_to_an_adjacent_control_at_the_end_of_a_list(photo_server, open_page):
    add_items(photo_server, 61)
    page = open_page(photo_server, viewport=SMALL_VIEWPORT)
    expect(get_result_names(page)).to_have_count(60)
    get_button(page, "Show more").focus()  # scrolls to it, which loads the last page
    expect(get_button(page, "Open 0.png")).to_be_focused()
    get_button(page, "Open 1.png").press("Enter")
    get_button(page, "Next image").press("Enter")
    expect(get_button(page, "Previous image")).to_be_focused()
