"""Deleting items, and the Trash view."""

from playwright.sync_api import expect

from tests.service.gallery.api_helpers import list_all_items
from tests.service.web.actions import (
    expect_loaded_images,
    get_button,
    get_input,
    get_notices,
    get_prompt,
    get_result_names,
    open_view,
    submit_prompt,
    undo_operation,
)
from tests.service.web.data import (
    add_item,
    add_items,
    list_trashed_names,
    list_values,
    make_png,
    trash_item,
)


def test_delete_moves_to_the_trash_and_is_undone(photo_server, open_page):
    add_items(photo_server, 2)
    add_item(photo_server, make_png(2), {"price": 5}, id="a?b#c")
    before = list_all_items(photo_server)
    page = open_page(photo_server)
    get_button(page, "Open 2.png").click()
    get_button(page, "Delete").dblclick()
    expect(get_notices(page)).to_contain_text("Moved 2.png to the trash.")
    expect(page.locator("#item-name")).to_have_text("1.png")
    assert list_trashed_names(photo_server) == ["2.png"]
    undo_operation(page)
    expect(get_result_names(page)).to_have_count(3)
    assert list_all_items(photo_server) == before

    get_button(page, "Close").click()
    get_input(page, "Select 0.png").check()
    get_input(page, "Select 1.png").check()
    get_button(page, "Delete").click()
    expect(page.locator("#total")).to_have_text("1 image")
    # A beforeunload prompt would cancel the reload.
    page.on("dialog", lambda dialog: dialog.dismiss())
    page.reload()
    assert list_trashed_names(photo_server) == ["0.png", "1.png"]


def test_trash_restores_erases_and_empties(photo_server, open_page):
    add_items(photo_server, 5)
    photo_server.client.delete("/collections/default", params={"trash": True}).raise_for_status()
    page = open_page(photo_server)
    open_view(page, "Trash")
    expect_loaded_images(page.locator("#trashed img"), 5)
    expect(page.locator("#trashed li").first).to_contain_text("Kept until")
    get_button(page, "Restore 1.png").dblclick()
    expect(page.locator("#trash-count")).to_have_text("4 images")
    get_button(page, "Erase 2.png").click()
    submit_prompt(page, "Erase for good")
    expect(page.locator("#trash-count")).to_have_text("3 images")
    get_button(page, "Empty the trash").click()
    submit_prompt(page, "Cancel")
    get_button(page, "Restore all").click()
    expect(page.get_by_text("The trash is empty")).to_be_visible()
    assert list_values(photo_server, "name") == ["4.png", "3.png", "1.png", "0.png"]

    photo_server.client.delete("/collections/default", params={"trash": True}).raise_for_status()
    open_view(page, "Trash")
    expect(page.locator("#trash-count")).to_have_text("4 images")
    get_button(page, "Empty the trash").click()
    submit_prompt(page, "Erase for good")
    expect(page.get_by_text("The trash is empty")).to_be_visible()
    assert list_trashed_names(photo_server) == list_all_items(photo_server) == []


def test_empty_trash_erases_only_the_listed_items(photo_server, open_page):
    *listed_items, later_item = (add_item(photo_server, make_png(seed)) for seed in range(4))
    for item in listed_items:
        trash_item(photo_server, item)
    page = open_page(photo_server, "/#view=trash")
    get_button(page, "Empty the trash").click()
    expect(get_prompt(page)).to_contain_text("Erase 3 images?")
    trash_item(photo_server, later_item)
    photo_server.client.post("/trash/restore", params={"id": listed_items[0]["id"]})
    submit_prompt(page, "Erase for good")
    expect(get_notices(page)).to_contain_text("Erased 2 images.")
    assert list_trashed_names(photo_server) == ["3.png"]
