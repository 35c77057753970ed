"""Uploading files and directories."""

from playwright.sync_api import expect

from tests.service.gallery.api_helpers import list_all_items
from tests.service.serving import wait_until
from tests.service.web.actions import (
    choose_files,
    drop_paths,
    get_button,
    get_input,
    get_notices,
    get_result_names,
)
from tests.service.web.data import (
    make_file,
    make_png,
    write_pngs,
)
from tests.service.web.network import RequestGate


def test_chosen_files_get_the_typed_label_and_an_invalid_file_is_reported(photo_server, open_page):
    page = open_page(photo_server, "/#view=classify")
    get_input(page, "Label for this image").fill("cats")
    get_button(page, "Add images").click()
    choose_files(page, "Choose files", [make_file("notes.png", b"words"), make_png(1), make_png(2)])
    gate = RequestGate(page, "**/gallery")
    get_button(page, "Add").dblclick()
    expect(get_notices(page).get_by_role("progressbar")).to_be_visible()
    expect(get_notices(page)).to_contain_text("0 of 3")
    gate.release()
    expect(get_notices(page)).to_contain_text("Could not add notes.png. The file is not an image")
    expect(get_result_names(page)).to_have_text(["cats", "cats"])
    get_button(page, "Add images").click()
    expect(get_input(page, "Label")).to_be_empty()


def test_dropped_directory_is_labelled_by_its_subdirectories(photo_server, open_page, tmp_path):
    write_pngs(
        tmp_path / "pets", "cats/a.png", "cats/b.png", "dogs/c.png", "dogs/.d.png", "notes.txt"
    )
    page = open_page(photo_server)
    drop_paths(page, "#no-images", [tmp_path / "pets"])
    expect(page.locator("#add-dialog")).to_contain_text("Skipping 1 file")
    expect(page.locator("#directory-labels")).to_have_text("cats, dogs")
    get_button(page, "Add").click()
    expect(get_notices(page)).to_contain_text("Added 3 images")
    labels_by_path = {
        item["metadata"]["path"]: item["label"] for item in list_all_items(photo_server)
    }
    assert labels_by_path == {
        "pets/cats/a.png": "cats",
        "pets/cats/b.png": "cats",
        "pets/dogs/c.png": "dogs",
    }


def test_several_dropped_files_are_uploaded_and_a_single_file_is_a_query(
    photo_server, open_page, tmp_path
):
    paths = write_pngs(tmp_path, "a.png", "b.png", "c.png")
    page = open_page(photo_server, "/#view=classify")
    drop_paths(page, "#preview", paths)
    get_button(page, "Add").click()
    expect(get_result_names(page)).to_have_count(3)
    drop_paths(page, "#items", paths[1:2])
    expect(page.locator("#items .caption").first).to_have_text("b.png1.00")


def test_lost_connection_lists_the_failed_files_and_retry_adds_no_duplicate(
    photo_server, open_page
):
    page = open_page(photo_server)
    # The server stores every file that reaches it, but only the first five responses arrive.
    page.evaluate(
        """() => {
            const send = fetch;
            window.remainingResponses = 5;
            window.fetch = async (url, options) => {
                const isLost = options.method === "POST" && remainingResponses-- <= 0;
                const response = await send(url, options);
                if (!isLost) return response;
                await new Promise((resolve) => addEventListener("offline", resolve));
                throw new TypeError("Failed to fetch");
            };
        }"""
    )
    get_button(page, "Add images").click()
    choose_files(page, "Choose files", [make_png(seed) for seed in range(8)])
    get_button(page, "Add").click()
    expect(get_notices(page)).to_contain_text("5 of 8")
    wait_until(lambda: len(list_all_items(photo_server)) == 8)
    page.context.set_offline(True)
    expect(get_notices(page)).to_contain_text("Added 5 images")
    expect(page.get_by_role("alert")).to_contain_text("Could not add 3 images. The server cannot")
    expect(page.locator(".failures li")).to_have_count(3)
    failed_names = [line.split(":")[0] for line in page.locator(".failures li").all_inner_texts()]
    assert sorted(failed_names) == ["5.png", "6.png", "7.png"]

    page.context.set_offline(False)
    page.evaluate("remainingResponses = Infinity")
    get_button(get_notices(page), "Try again").click()
    expect(get_notices(page)).to_contain_text("Added 3 images")
    assert len(list_all_items(photo_server)) == 8
