"""The Classify view."""

from io import BytesIO

import pytest
from PIL import Image, ImageDraw, ImageStat
from playwright.sync_api import expect

from tests.service.gallery.api_helpers import list_all_items
from tests.service.web.actions import (
    SEVEN_STROKE,
    ZERO_STROKE,
    choose_files,
    draw_stroke,
    draw_touch_stroke,
    expect_loaded_images,
    get_button,
    get_input,
    get_notices,
    get_phone_options,
    open_view,
    paste_image,
    run_curl_command,
)
from tests.service.web.data import (
    MARKUP,
    add_item,
    list_values,
    make_digit_png,
    make_file,
    make_png,
)
from tests.service.web.network import RequestGate, pause_clock
from tests.tiny import encode_image


def get_headline(page):
    return page.locator("#prediction-headline")


def release_and_click(page, selector):
    """End the stroke and click `selector` in the same event loop iteration."""
    script = """(selector) => addEventListener("pointerup", () => {
        queueMicrotask(() => document.querySelector(selector).click());
    }, {once: true})"""
    page.evaluate(script, selector)
    page.mouse.up()


def test_drawing_is_classified_and_embedded_in_the_curl_command(
    empty_digits_server, open_page, tmp_path
):
    page = open_page(empty_digits_server)
    for points, digit in [(SEVEN_STROKE, "7"), (ZERO_STROKE, "0")]:
        draw_stroke(page, points)
        expect(get_headline(page)).to_have_text(digit)
        expect(page.locator("#similar-items .name").first).to_have_text(digit)
        expect_loaded_images(page.locator("#model-input img"), 1)
        assert run_curl_command(page, tmp_path)["label"] == digit
        get_button(page, "Clear").click()
        expect(get_headline(page)).to_be_empty()
    choose_files(page, "Choose image", make_png(0))
    expect(get_headline(page)).to_have_text("Not sure")


def test_chosen_image_survives_a_click_and_a_swipe(empty_digits_server, open_page):
    page = open_page(empty_digits_server, **get_phone_options(height=553))
    choose_files(page, "Choose image", make_digit_png(0))
    expect(get_headline(page)).to_have_text("0")
    page.locator("#preview").click()
    draw_touch_stroke(page, [(0.5, 0.9), (0.5, 0.6), (0.5, 0.2)])
    page.wait_for_function("() => scrollY > 0")
    expect(page.locator("#preview-image")).to_be_visible()
    expect(page.locator("#command")).to_contain_text("file=@0-0.png")


@pytest.mark.parametrize("screen", [(375, 553), (667, 320), (553, 320)])
def test_result_badge_is_visible_on_a_small_screen(empty_digits_server, open_page, screen):
    page = open_page(empty_digits_server, **get_phone_options(*screen))
    draw_touch_stroke(page, SEVEN_STROKE)
    expect(page.locator("#result-badge")).to_have_text("7")
    expect(page.locator("#result-badge")).to_be_in_viewport(ratio=1)
    expect(page.locator("#drawing-pad")).to_be_in_viewport(ratio=1)


def test_latest_action_takes_priority_over_a_stroke(empty_digits_server, open_page):
    page = open_page(empty_digits_server)
    draw_stroke(page, [(0.33, 0.25), (0.66, 0.25)])
    draw_stroke(page, SEVEN_STROKE[1:], release=False)
    release_and_click(page, "#save-form button")
    expect(get_button(page, "Added ✓")).to_be_visible()
    image_bytes = empty_digits_server.client.get(
        list_all_items(empty_digits_server)[0]["url"]
    ).content
    prediction = empty_digits_server.client.post("/classify", content=image_bytes).json()
    assert (prediction["label"], prediction["confident"]) == ("7", True)

    draw_stroke(page, ZERO_STROKE, release=False)
    release_and_click(page, "#clear")
    expect(get_headline(page)).to_be_empty()
    expect(get_button(page, "Clear")).to_be_disabled()

    gate = RequestGate(page, "**/classify")
    with page.expect_request("**/classify"):
        draw_stroke(page, SEVEN_STROKE)
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/classify")):
        page.locator("#similar-items button").first.click()
        get_button(page, "Find similar").click()
    gate.release()
    expect(page.locator("#query-image")).to_be_visible()
    expect(get_headline(page)).to_be_empty()


def test_double_click_adds_a_single_item_and_clears_the_label(empty_digits_server, open_page):
    page = open_page(empty_digits_server, **get_phone_options())
    choose_files(page, "Choose image", make_digit_png(1))
    get_input(page, "Label for this image").fill("one")
    get_button(page, "Add to gallery").dblclick()
    expect(get_notices(page)).to_contain_text("Added 1-0.png to “default” as “one”")
    expect(page.locator(".notice")).to_be_in_viewport(ratio=1)

    choose_files(page, "Choose image", make_digit_png(2))
    expect(get_input(page, "Label for this image")).to_be_empty()
    get_button(page, "Add to gallery").click()
    expect(get_button(page, "Added ✓")).to_be_disabled()
    assert [item["label"] for item in list_all_items(empty_digits_server)] == [None, "one"]


def test_label_typed_after_adding_relabels_the_item(empty_digits_server, open_page):
    page = open_page(empty_digits_server)
    choose_files(page, "Choose image", make_digit_png(1))
    get_button(page, "Add to gallery").click()
    expect(get_button(page, "Added ✓")).to_be_visible()
    get_input(page, "Label for this image").fill("one")
    get_button(page, "Relabel").click()
    expect(page.locator("#save-note")).to_have_text("It is in “default”, labelled “one”.")
    assert list_values(empty_digits_server, "label") == ["one"]


def test_selected_classifier_and_target_collection_are_shown(empty_digits_server, open_page):
    add_item(empty_digits_server, make_digit_png(0), collection="shapes", label="ring")
    page = open_page(empty_digits_server, "/#view=teach")
    get_button(page, "shapes 1 class, 1 image").click()
    open_view(page, "Classify")
    choose_files(page, "Choose image", make_digit_png(0))
    classifier_select = page.get_by_label("Predicted by")
    expect(classifier_select.locator(":checked")).to_have_text("The classifier “shapes”")
    expect(get_headline(page)).to_have_text("ring")
    expect(page.locator("#save-note")).to_have_text("It is in “shapes”, labelled “ring”.")

    classifier_select.select_option(index=0)
    expect(get_headline(page)).to_have_text("0")
    expect(page.locator("#save-note")).to_have_text("It goes to the collection “default”.")
    get_button(page, "Add to gallery").click()
    expect(get_button(page, "Added ✓")).to_be_visible()
    assert list_values(empty_digits_server, "collection") == ["default", "shapes"]


def test_labels_are_split_at_commas_and_persist(empty_digits_server, open_page):
    page = open_page(empty_digits_server)
    page.get_by_text("Edit labels").click()
    page.get_by_label("Labels, one a line").fill("cat, dog")
    get_button(page, "Apply").click()
    page.reload()
    expect(page.locator("#scores .name")).to_have_text(["cat", "dog"])
    expect(page.get_by_label("Labels, one a line")).to_have_value("cat\ndog")


def test_similar_items_come_from_the_selected_collection(empty_digits_server, open_page):
    add_item(empty_digits_server, make_digit_png(1), label="mine")
    page = open_page(empty_digits_server, "/#view=classify&label=4&collection=default")
    draw_stroke(page, SEVEN_STROKE)
    expect(get_input(page, "Look in")).to_have_value("samples")
    expect(page.locator("#similar-items .name")).to_have_text(["7"] * 10)
    get_input(page, "Look in").select_option("All your images")
    expect(page.locator("#similar-items .name")).to_have_text(["mine"])
    get_button(page, "See all").click()
    expect(page.locator("#items .name")).to_have_text(["mine"])


def test_low_confidence_shows_its_reason_and_no_probability(empty_digits_server, open_page):
    page = open_page(empty_digits_server)
    reason, hint = page.locator("#prediction-note"), get_button(page, "Several digits? Read them")
    choose_files(
        page, "Choose image", make_file("blank.png", encode_image(Image.new("L", (90, 90), 230)))
    )
    expect(reason).to_have_text("The image is blank, or too faint. Try another.")
    expect(hint).to_be_hidden()
    choose_files(page, "Choose image", make_png(0))
    expect(reason).to_contain_text("It does not look like one digit")
    expect(hint).to_be_visible()
    expect(page.locator("#scores .name")).to_have_count(10)
    expect(page.locator("#scores")).not_to_contain_text("%")
    expect(page.locator("#scores .predicted")).to_have_count(0)
    page.get_by_text("Edit labels").click()
    page.get_by_label("Labels, one a line").fill("odd, even")
    get_button(page, "Apply").click()
    expect(reason).to_contain_text("Try other labels")
    expect(hint).to_be_hidden()


def test_every_supported_format_is_displayed_in_dark_mode(photo_server, open_page):
    page = open_page(photo_server, "/#view=classify", color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 20)")
    transparent = Image.new("RGBA", (80, 60))
    ImageDraw.Draw(transparent).rectangle((20, 15, 60, 45), "black")
    opaque = Image.alpha_composite(Image.new("RGBA", (80, 60), "white"), transparent).convert("RGB")
    for image_format in ("HEIF", "TIFF", "JPEG", "PNG"):
        name, data = (
            f"box.{image_format}",
            encode_image(transparent if image_format == "PNG" else opaque, image_format),
        )
        choose_files(page, "Choose image", make_file(name, data, f"image/{image_format}"))
        screenshot = Image.open(BytesIO(page.get_by_alt_text(name).screenshot())).convert("L")
        # It is black on white, at full contrast.
        assert ImageStat.Stat(screenshot).stddev[0] > 90, image_format


def test_labels_take_effect_on_apply_and_pasted_cells_stay_text(empty_digits_server, open_page):
    page = open_page(empty_digits_server)
    choose_files(page, "Choose image", make_digit_png(0))
    page.get_by_text("Edit labels").click()
    labels = page.get_by_label("Labels, one a line")
    labels.fill("")
    paste_image(page, make_png(1), "even\todd")
    expect(labels).to_have_value("even\todd")
    expect(page.locator("#preview-image")).to_have_attribute("alt", "0-0.png")

    page.locator("#input-title").click()
    paste_image(page, make_digit_png(1))
    expect(get_headline(page)).to_have_text("1")
    get_button(page, "Apply").click()
    expect(page.locator("#scores .name")).to_have_text(["odd", "even"])
    get_button(page, "Reset").click()
    expect(get_headline(page)).to_have_text("1")


def test_placeholder_texts_are_in_the_digits_vocabulary(empty_digits_server, open_page):
    page = open_page(empty_digits_server)
    expect(page.locator("#model")).to_contain_text("digits")
    for selector in ("#labels", "#text"):
        for text in page.locator(selector).get_attribute("placeholder").splitlines():
            response = empty_digits_server.client.get(
                "/search", params={"q": text, "check_fit": True}
            ).json()
            assert response["confident"] and not response["words_only"], text


def test_tags_are_predicted_independently(empty_digits_server, open_page):
    page = open_page(empty_digits_server)
    draw_stroke(page, SEVEN_STROKE)
    page.get_by_text("Edit labels").click()
    page.get_by_label("Labels, one a line").fill("seven\n7\nzero")
    get_button(page, "Apply").click()
    get_input(page, "Tags").check()
    expect(page.locator("#prediction-note")).to_contain_text("2 of 3 present")
    assert set(get_headline(page).inner_text().split(", ")) == {"seven", "7"}


def test_markup_is_escaped_in_the_prediction_and_the_curl_command(
    photo_server, open_page, tmp_path
):
    page, image = open_page(photo_server, "/#view=classify"), make_png(1, '-it\'s; a,"b" $HOME.png')
    (tmp_path / image["name"]).write_bytes(image["buffer"])
    choose_files(page, "Choose image", image)
    expect(page.locator("#prediction-note")).to_contain_text("Type some labels")
    page.get_by_label("Labels, one a line").fill(f"{MARKUP}\n{MARKUP}")
    get_button(page, "Apply").click()
    expect(get_headline(page)).not_to_be_empty()
    expect(page.locator("#scores .name")).to_have_text([MARKUP])
    assert run_curl_command(page, tmp_path)["label"] == MARKUP


def test_slow_or_failed_request_hides_the_stale_prediction(empty_digits_server, open_page):
    page = open_page(empty_digits_server)
    panel = page.locator("#prediction")
    choose_files(page, "Choose image", make_digit_png(0))
    expect(get_headline(page)).to_have_text("0")
    pause_clock(page)
    RequestGate(page, "**/classify")
    with page.expect_request("**/classify"):
        choose_files(page, "Choose image", make_digit_png(1))
    page.clock.run_for(5000)
    expect(panel).to_contain_text("slow to respond")
    expect(get_headline(page)).to_be_hidden()
    page.route("**/classify", lambda route: route.continue_())
    get_button(panel, "Try again").click()
    expect(get_headline(page)).to_have_text("1")

    choose_files(page, "Choose image", make_file("cut.png", make_png(0)["buffer"][:200]))
    expect(panel).to_contain_text("truncated or")
    expect(page.locator("#preview")).to_contain_text("cut.png cannot be shown")
    expect(get_headline(page)).to_be_hidden()
