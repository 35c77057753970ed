"""The undo history, and notices that report the server's responses."""

from playwright.sync_api import expect

from tests.service.web.actions import (
    choose_files,
    expect_loaded_images,
    get_button,
    get_input,
    get_notices,
    get_result_names,
    open_view,
    submit_input,
    submit_prompt,
    undo_operation,
)
from tests.service.web.data import (
    add_item,
    list_trashed_names,
    list_values,
    make_png,
    trash_item,
)
from tests.service.web.network import drop_next_response


def set_label(page, file_name, label):
    get_input(page, f"Select {file_name}").check()
    page.keyboard.press("l")
    submit_input(page, "New label", label)
    expect(get_result_names(page).last).to_have_text(label)


def test_ctrl_z_undoes_edits_and_uploads_in_reverse_order(photo_server, open_page):
    add_item(photo_server, make_png(0))
    page = open_page(photo_server)
    set_label(page, "0.png", "first")
    set_label(page, "0.png", "second")
    get_button(page, "Add images").click()
    choose_files(page, "Choose files", make_png(1))
    get_button(page, "Add").click()
    expect(get_result_names(page)).to_have_count(2)
    set_label(page, "0.png", "third")
    for _ in range(3):
        page.keyboard.press("Control+z")
    expect(get_result_names(page)).to_have_text(["first"])
    assert list_trashed_names(photo_server) == ["1.png"]
    get_button(page, "Undo: Labelled 0.png “first”.").click()
    expect(get_result_names(page)).to_have_text(["0.png"])
    expect(get_button(page, "Nothing to undo")).to_be_disabled()


def test_correction_and_earlier_merge_are_both_undone(photo_server, open_page):
    for seed, label in enumerate(["cat", "kitten"]):
        add_item(photo_server, make_png(seed), collection="c", label=label)
    page = open_page(photo_server, "/#view=teach&collection=c")
    get_button(page, "Merge kitten").click()
    submit_prompt(page, "Merge")
    expect(get_notices(page)).to_contain_text("Merged the class “kitten” into “cat” (1 image)")
    choose_files(page, "Choose image", make_png(2))
    get_button(page, "This is cat").click()
    expect(get_button(page, "This is cat")).to_have_text("Taught ✓")
    undo_operation(page, "Moved 2.png to the trash")
    expect(get_button(page, "This is cat")).not_to_have_text("Taught ✓")
    page.keyboard.press("Control+z")
    expect(get_notices(page)).to_contain_text("Restored the class “kitten” with 1 image")
    assert list_values(photo_server, "label") == ["kitten", "cat"]


def test_irreversible_operation_is_reported_and_does_not_block_undo(photo_server, open_page):
    add_item(photo_server, make_png(0))
    trash_item(photo_server, add_item(photo_server, make_png(1)))
    page = open_page(photo_server)
    set_label(page, "0.png", "cat")
    open_view(page, "Trash")
    get_button(page, "Erase 1.png").click()
    submit_prompt(page, "Erase for good")
    expect(get_notices(page)).to_contain_text("Erased 1.png")
    page.keyboard.press("Control+z")
    expect(get_notices(page)).to_contain_text("This cannot be undone: Erased 1.png.")
    assert list_values(photo_server, "label") == ["cat"]
    undo_operation(page)
    assert list_values(photo_server, "label") == [None]


def test_delete_and_restore_notices_follow_the_response(photo_server, open_page):
    items = [add_item(photo_server, make_png(seed)) for seed in range(3)]
    page = open_page(photo_server)
    for seed in (0, 1):
        get_input(page, f"Select {seed}.png").check()
    trash_item(photo_server, items[0])
    get_button(page, "Delete").click()
    expect(get_notices(page)).to_contain_text("Moved 1.png to the trash. Skipped 0.png: no longer")
    photo_server.client.delete("/trash", params={"id": items[1]["id"]}).raise_for_status()
    undo_operation(page, "Skipped 1.png: no longer in the trash.")

    get_input(page, "Select 2.png").check()
    drop_next_response(page, f"**/gallery/{items[2]['id']}?*")
    get_button(page, "Delete").click()
    get_button(get_notices(page), "Try again").click()
    expect(get_notices(page).locator("p")).to_have_text(
        ["Skipped 2.png: no longer in the gallery."]
    )

    open_view(page, "Trash")
    expect(page.locator("#trash-count")).to_have_text("2 images")
    photo_server.client.post("/trash/restore", params={"all": True}).raise_for_status()
    get_button(page, "Restore 0.png").click()
    expect(get_notices(page).locator("p")).to_have_text(["Skipped 0.png: no longer in the trash."])


def test_class_notice_follows_the_response(photo_server, open_page):
    item = add_item(photo_server, make_png(0), collection="c", label="cat")
    page = open_page(photo_server, "/#view=teach&collection=c")
    expect_loaded_images(page.locator("#classes img"), 1)
    trash_item(photo_server, item)
    get_button(page, "Remove cat").click()
    expect(get_notices(page)).to_contain_text("Skipped the class “cat”: it no longer has any")
    expect(get_button(page, "Nothing to undo")).to_be_disabled()
