"""The Duplicates view."""

import math
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

import model.engines
from tests.service.gallery.api_helpers import list_all_items
from tests.service.web.actions import (
    get_button,
    get_notices,
    get_prompt,
    submit_prompt,
    undo_operation,
)
from tests.service.web.data import (
    add_item,
    list_trashed_names,
    list_values,
    make_file,
    make_png,
    trash_item,
)
from tests.tiny import encode_image

PHOTOS = Path(model.engines.__file__).with_name("photos")


def make_photo(name, side):
    with Image.open(PHOTOS / f"{name}.jpg") as image:
        return make_file(f"{name}-{side}.png", encode_image(image.resize((side, side))))


def test_merge_keeps_the_best_copy_and_is_undone(photo_server, open_page):
    small, large = make_photo("coffee", 100), make_photo("coffee", 200)
    add_item(photo_server, small, {"path": "chat/small.png", "price": 5}, label="cup")
    add_item(photo_server, large, {"path": "camera/large.png"})
    before = list_all_items(photo_server)
    page = open_page(photo_server, "/#view=duplicates")
    best = page.locator("#groups .tile", has=page.locator(".badge:visible"))
    kilobytes = math.ceil(len(large["buffer"]) / 1000)
    expect(best).to_contain_text(f"200 \N{MULTIPLICATION SIGN} 200 · {kilobytes} kB")
    expect(best).to_contain_text("camera/large.png")

    get_button(page, "Keep the best").click()
    expect(page.get_by_text("No duplicates here")).to_be_visible()
    [merged] = list_all_items(photo_server)
    assert (merged["name"], merged["label"], merged["metadata"]["price"]) == (
        large["name"],
        "cup",
        5,
    )
    undo_operation(page)
    assert list_all_items(photo_server) == before


def test_merge_all_applies_to_the_filtered_groups(photo_server, open_page):
    for name in ("coffee", "rocket"):
        for side in (100, 200, 150):
            add_item(photo_server, make_photo(name, side), collection="mine")
    add_item(photo_server, make_photo("coffee", 120))
    page = open_page(photo_server, "/#view=duplicates&collection=mine")
    get_button(page, "Keep the best of all").click()
    expect(get_prompt(page)).to_contain_text("That moves 4 copies to the trash")
    submit_prompt(page, "Keep the best")
    expect(page.get_by_text("No duplicates here")).to_be_visible()
    assert list_values(photo_server, "name") == [
        "coffee-120.png",
        "rocket-200.png",
        "coffee-200.png",
    ]


def test_a_copy_remains_when_two_tabs_keep_different_copies(photo_server, open_page):
    for name in ("a.png", "b.png"):
        add_item(photo_server, make_png(0, name))
    first, second = (open_page(photo_server, "/#view=duplicates") for _ in range(2))
    expect(second.locator("#groups h3")).to_have_text(["2 alike"])
    get_button(first, "Keep only a.png").click()
    expect(get_notices(first)).to_contain_text("Moved 1 copy to the trash")
    get_button(second, "Keep only b.png").click()
    expect(second.get_by_role("alert")).to_contain_text("The copy to keep was deleted elsewhere")
    expect(second.get_by_text("No duplicates here")).to_be_visible()
    assert (list_values(photo_server, "name"), list_trashed_names(photo_server)) == (
        ["a.png"],
        ["b.png"],
    )


def test_conflicting_fields_are_shown_and_need_confirmation(photo_server, open_page):
    for name, sku, price in [("red.png", "A-1", 5), ("blue.png", "B-2", 7)]:
        add_item(photo_server, make_png(0, name), {"sku": sku, "price": price, "brand": "acme"})
    for side in (100, 200):
        add_item(photo_server, make_photo("coffee", side))
    page = open_page(photo_server, "/#view=duplicates")
    conflicts = page.locator("#groups li.card").first.locator(".conflicts")
    expect(conflicts).to_contain_text(["sku: A-1", "sku: B-2"])
    expect(conflicts).to_contain_text(["price: 5", "price: 7"])
    expect(page.locator("#groups")).not_to_contain_text("acme")

    get_button(page, "Keep the best of all").click()
    expect(get_prompt(page)).to_contain_text("Skipping 1 group with different values")
    submit_prompt(page, "Keep the best")
    expect(page.locator("#groups h3")).to_have_count(1)
    get_button(page, "Keep only red.png").click()
    expect(get_prompt(page).locator("li").last).to_contain_text("sku: B-2")
    submit_prompt(page, "Cancel")
    assert list_trashed_names(photo_server) == ["coffee-100.png"]

    get_button(page, "Keep only red.png").click()
    submit_prompt(page, "Merge anyway")
    expect(page.get_by_text("No duplicates here")).to_be_visible()
    assert list_trashed_names(photo_server) == ["blue.png", "coffee-100.png"]


def test_notice_counts_only_the_copies_that_the_request_removed(photo_server, open_page):
    items = [add_item(photo_server, make_png(0, f"{name}.png")) for name in "abc"]
    page = open_page(photo_server, "/#view=duplicates")
    expect(page.locator("#groups h3")).to_have_text(["3 alike"])
    trash_item(photo_server, items[2])
    get_button(page, "Keep only a.png").click()
    expect(get_notices(page)).to_contain_text("Moved 1 copy to the trash")
    undo_operation(page, "Restored 1 copy")
    assert list_trashed_names(photo_server) == ["c.png"]


def test_copies_in_different_collections_need_confirmation(photo_server, open_page):
    for collection in ("photos", "parts"):
        add_item(photo_server, make_png(0, f"{collection}.png"), collection=collection)
    page = open_page(photo_server, "/#view=duplicates")
    conflicts = page.locator("#groups .conflicts")
    expect(conflicts).to_have_text(["collection: photos", "collection: parts"])
    get_button(page, "Keep only photos.png").click()
    expect(get_prompt(page).locator("li").last).to_contain_text("collection: parts")
