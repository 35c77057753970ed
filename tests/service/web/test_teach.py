"""The Teach view."""

from PIL import Image
from playwright.sync_api import expect

from tests.service.gallery.api_helpers import list_all_items
from tests.service.web.actions import (
    choose_files,
    drop_paths,
    expect_loaded_images,
    get_button,
    get_input,
    get_notices,
    get_prompt,
    submit_input,
    submit_prompt,
    undo_operation,
)
from tests.service.web.data import (
    MARKUP,
    add_item,
    list_trashed_names,
    list_values,
    make_digit_png,
    make_file,
    make_png,
    write_pngs,
)
from tests.tiny import encode_image


def add_examples(server, count, **digits_by_label):
    """Add `count` examples per class to the collection "c". `ring=0` labels zeros as "ring"."""
    for label, digit in digits_by_label.items():
        for index in range(count):
            add_item(server, make_digit_png(digit, index), collection="c", label=label)


def get_class_names(page):
    return page.locator("#classes h3")


def test_classes_are_created_filled_and_corrected(empty_digits_server, open_page, tmp_path):
    page = open_page(empty_digits_server, "/#view=teach")
    submit_input(page, "Name of a new classifier", "shapes/new")
    for name in ("ring", "stick", MARKUP):
        page.keyboard.insert_text(name)
        page.keyboard.press("Enter")
    choose_files(page, "Add images to ring", [make_digit_png(0, index) for index in range(3)])
    for index in range(3):
        (tmp_path / f"{index}.png").write_bytes(make_digit_png(1, index)["buffer"])
    drop_paths(page, "[data-label=stick]", list(tmp_path.iterdir()))
    expect_loaded_images(page.locator("#classes img"), 6)
    choose_files(page, "Choose image", make_digit_png(0, 1))
    expect(page.locator("#prediction-headline")).to_have_text("ring")

    choose_files(page, "Choose image", make_digit_png(4))
    expect(page.locator("#prediction-headline")).not_to_have_text("ring")
    get_button(page, "This is stick").click()
    expect(get_button(page, "This is stick")).to_have_text("Taught ✓")
    get_button(page, f"This is {MARKUP}").click()
    expect(page.locator("#prediction-headline")).to_have_text(MARKUP)
    labels = sorted(
        item["label"] for item in list_all_items(empty_digits_server, collection="shapes/new")
    )
    assert labels == [MARKUP, *["ring"] * 3, *["stick"] * 3]


def test_camera_frames_are_added_and_classified(photo_server, open_page):
    page = open_page(photo_server, "/#view=teach&collection=seen")
    submit_input(page, "Name of a new class", "green")
    get_button(page, "Camera").click()
    get_button(page, "Add this image to green").click()
    expect(page.locator("#prediction-headline")).not_to_be_empty()
    assert [(item["name"], item["label"]) for item in list_all_items(photo_server)] == [
        ("camera.jpg", "green")
    ]

    track = page.evaluate_handle("video.srcObject.getTracks()[0]")
    get_button(page, "Take photo").click()
    expect(page.get_by_alt_text("camera.jpg")).to_be_visible()
    assert track.evaluate("track => track.readyState") == "ended"


def test_suspect_is_relabelled_as_suggested(empty_digits_server, open_page):
    for index in range(6):
        add_item(
            empty_digits_server,
            make_digit_png(0, index),
            collection="c",
            label="ring" if index else "stick",
        )
        add_item(empty_digits_server, make_digit_png(1, index), collection="c", label="stick")
    page = open_page(empty_digits_server, "/#view=teach")
    get_button(page, "c 2 classes, 12 images").click()
    get_button(page, "Relabel 0-0.png as ring").click()
    expect(page.locator("#accuracy")).to_contain_text("None looks mislabelled")
    assert len(list_all_items(empty_digits_server, label="ring")) == 6


def test_correction_relabels_the_example_and_the_button_shows_the_stored_label(
    empty_digits_server, open_page
):
    add_examples(empty_digits_server, 1, ring=0, stick=1)
    page = open_page(empty_digits_server, "/#view=teach&collection=c")
    ring, stick = get_button(page, "This is ring"), get_button(page, "This is stick")
    choose_files(page, "Choose image", make_digit_png(0))
    expect(ring).to_have_text("Taught ✓")
    stick.click()
    expect(stick).to_have_text("Taught ✓")
    expect(page.locator("#prediction-headline")).to_have_text("stick")
    assert list_values(empty_digits_server, "label") == ["stick", "stick"]
    submit_input(page, "Name of a new class", "ring")
    choose_files(page, "Add images to ring", make_digit_png(0))
    expect(ring).to_have_text("Taught ✓")
    assert list_values(empty_digits_server, "label") == ["stick", "ring"]

    choose_files(page, "Choose image", make_digit_png(4))
    expect(stick).not_to_have_text("Taught ✓")
    stick.click()
    expect(stick).to_have_text("Taught ✓")
    get_button(page, "Open 4-0.png, labelled stick").click()
    submit_input(page, "Label", "ring")
    expect(page.locator("#scores li", has_text="Taught ✓")).to_contain_text("ring")
    submit_input(page, "Collection", "elsewhere")
    expect(page.locator("#scores")).not_to_contain_text("Taught ✓")


def test_every_class_is_offered_as_a_correction(photo_server, open_page):
    for seed in range(12):
        add_item(photo_server, make_png(seed), collection="c", label=f"kind {seed}")
    page = open_page(photo_server, "/#view=teach&collection=c")
    submit_input(page, "Name of a new class", "last")
    choose_files(page, "Choose image", make_png(0))
    expect(page.locator("#scores button:visible")).to_have_count(13)
    get_button(page, "This is last").click()
    expect(get_button(page, "This is last")).to_have_text("Taught ✓")
    assert list_values(photo_server, "name", label="last") == ["0.png"]


def test_empty_classes_and_approvals_survive_a_reload(empty_digits_server, open_page):
    add_examples(empty_digits_server, 5, ring=0, stick=1)
    add_item(empty_digits_server, make_digit_png(0, 5), collection="c", label="stick")
    page = open_page(empty_digits_server, "/#view=teach&collection=c")
    submit_input(page, "Name of a new class", "empty")
    get_button(page, "Leave 0-5.png as stick").click()
    page.reload()
    expect(get_class_names(page)).to_have_text(["empty", "ring", "stick"])
    expect(page.locator("#accuracy")).to_contain_text("None looks mislabelled")

    get_button(page, "Choose another").click()
    submit_input(page, "Name of a new classifier", "planned")
    submit_input(page, "Name of a new class", "first")
    page.goto(f"{empty_digits_server.url}/#view=teach")
    page.reload()
    expect(get_button(page, "planned 1 class, 0 images")).to_be_visible()


def test_class_is_renamed_merged_and_removed_with_undo(empty_digits_server, open_page):
    add_examples(empty_digits_server, 2, ring=0, stick=1, hook=7)
    add_item(empty_digits_server, make_digit_png(0, 3), collection="other", label="ring")
    page = open_page(empty_digits_server, "/#view=teach&collection=c")
    get_button(page, "Rename ring").click()
    submit_input(page, "Rename “ring”", "loop")
    expect(get_class_names(page)).to_have_text(["hook", "loop", "stick"])
    before = list_values(empty_digits_server, "label")
    assert before == ["ring", "hook", "hook", "stick", "stick", "loop", "loop"]

    get_button(page, "Rename hook").click()
    submit_input(page, "Rename “hook”", "stick")
    expect(get_prompt(page)).to_contain_text("There is already a class “stick”")
    submit_prompt(page, "Cancel")
    get_button(page, "Merge hook").click()
    get_input(page, "Merge “hook” into").select_option("stick")
    submit_prompt(page, "Merge")
    expect(get_class_names(page)).to_have_text(["loop", "stick"])
    assert len(list_all_items(empty_digits_server, label="stick")) == 4
    undo_operation(page)
    assert list_values(empty_digits_server, "label") == before

    get_button(page, "Remove loop").click()
    expect(get_notices(page)).to_contain_text("Removed the class “loop”")
    expect(get_class_names(page)).to_have_text(["hook", "stick"])
    assert list_trashed_names(empty_digits_server) == ["0-0.png", "0-1.png"]
    undo_operation(page)
    expect(get_class_names(page)).to_have_text(["hook", "loop", "stick"])
    assert list_values(empty_digits_server, "label") == before


def test_outlier_is_relabelled_or_deleted(empty_digits_server, open_page):
    add_examples(empty_digits_server, 10, ring=0, stick=1)
    blank = make_file("blank.png", encode_image(Image.new("L", (28, 28))))
    add_item(empty_digits_server, blank, collection="c", label="ring")
    page = open_page(empty_digits_server, "/#view=teach&collection=c")
    outliers = page.locator("#outliers")
    get_button(outliers, "Choose a class for blank.png").click()
    get_input(page, "Relabel blank.png as").select_option("stick")
    submit_prompt(page, "Relabel")
    expect(get_button(outliers, "Leave blank.png as stick")).to_be_visible()
    assert list_values(empty_digits_server, "label")[0] == "stick"
    get_button(outliers, "Delete blank.png").click()
    expect(get_button(page, "Delete blank.png")).to_be_hidden()
    assert list_trashed_names(empty_digits_server) == ["blank.png"]


def test_mislabelled_outlier_offers_its_suggested_label(empty_digits_server, open_page):
    """The response is modified, because no image is certain to be in both lists."""

    def report_suspects_as_outliers(route):
        report = route.fetch().json()
        outliers = [{"item": suspect["item"], "fit": 0.01} for suspect in report["suspects"]]
        route.fulfill(json=report | {"strays": outliers})

    add_examples(empty_digits_server, 5, ring=0, stick=1)
    add_item(empty_digits_server, make_digit_png(0, 5), collection="c", label="stick")
    page = open_page(
        empty_digits_server,
        "/#view=teach&collection=c",
        setup=lambda page: page.route("**/report", report_suspects_as_outliers),
    )
    get_button(page.locator("#outliers"), "Relabel 0-5.png as ring").click()
    expect(page.locator("#accuracy")).to_contain_text("None looks mislabelled")
    assert list_values(empty_digits_server, "label")[0] == "ring"


def test_identical_files_are_a_single_example_with_the_latest_label(photo_server, open_page):
    for seed, label in [(0, "cat"), (0, "cat"), (1, "dog")]:
        add_item(photo_server, make_png(seed), collection="c", label=label)
    page = open_page(photo_server, "/#view=teach&collection=c")
    files = [make_png(0), make_png(1), make_png(2), make_png(2, "copy.png")]
    choose_files(page, "Add images to dog", files)
    expect(get_notices(page)).to_contain_text(
        "Added 2.png to “c” as “dog”. Relabelled 0.png as “dog”. Skipped 2 images: already in “c”."
    )
    assert list_values(photo_server, "label") == ["dog"] * 4
    undo_operation(page, "Moved 2.png to the trash. Restored the label of 0.png.")
    assert list_values(photo_server, "label") == ["dog", "cat", "cat"]


def test_directory_of_class_directories_gives_classes(photo_server, open_page, tmp_path):
    write_pngs(tmp_path / "parts", "bolts/a.png", "bolts/monday/b.png", "nuts/c.png", "d.png")
    page = open_page(photo_server, "/#view=teach&collection=c")
    for expected_notice in ("Added 4 images", "Skipped 4 images"):
        drop_paths(page, "#preview", [tmp_path / "parts"])
        get_button(page, "Add").click()
        expect(get_notices(page)).to_contain_text(expected_notice)
    expect(get_class_names(page)).to_have_text(["bolts", "nuts"])
    labels = {item["name"]: item["label"] for item in list_all_items(photo_server, collection="c")}
    assert labels == {"a.png": "bolts", "b.png": "bolts", "c.png": "nuts", "d.png": None}


def test_classifier_is_renamed_and_deleted_with_undo(photo_server, open_page):
    add_item(photo_server, make_png(0), collection="other")
    add_item(photo_server, make_png(1), collection="c", label="cat")
    page = open_page(photo_server, "/#view=teach&collection=c")
    submit_input(page, "Name of a new class", "empty")
    for name, expected_notice in [("other", "already has that name"), ("pets/new", "(1 image)")]:
        get_button(page, "Rename the classifier").click()
        submit_input(page, "Rename “c”", name)
        expect(get_notices(page)).to_contain_text(expected_notice)
    expect(page.locator("#classifier-name")).to_have_text("pets/new")
    expect(get_class_names(page)).to_have_text(["cat", "empty"])
    assert list_values(photo_server, "collection") == ["pets/new", "other"]

    get_button(page, "Delete the classifier").click()
    submit_prompt(page, "Delete")
    expect(page.locator("#classifiers button")).to_have_text(["other 0 classes, 1 image"])
    assert list_trashed_names(photo_server) == ["1.png"]
    for expected_name in ("pets/new", "c"):
        page.keyboard.press("Control+z")
        expect(get_button(page, f"{expected_name} 2 classes, 1 image")).to_be_visible()
    assert list_values(photo_server, "collection") == ["c", "other"]
