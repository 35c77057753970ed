"""Browsing, searching and filtering."""

import re

from playwright.sync_api import expect

from tests.service.gallery.api_helpers import list_all_items
from tests.service.web.actions import (
    SMALL_VIEWPORT,
    choose_files,
    expect_loaded_images,
    get_button,
    get_input,
    get_notices,
    get_result_names,
    open_view,
    run_curl_command,
    submit_input,
)
from tests.service.web.data import (
    MARKUP,
    add_item,
    make_digit_png,
    make_png,
)
from tests.service.web.network import RequestGate


def get_label_checkbox(page, label):
    return page.locator("#label-filter").get_by_role("checkbox", name=re.compile(f"^{label} "))


def test_query_is_stored_in_the_url(empty_digits_server, open_page, tmp_path):
    page = open_page(empty_digits_server, viewport=SMALL_VIEWPORT)
    expect(page.locator("#drawing-pad")).to_be_visible()
    page.keyboard.press("/")
    for text, digit in [("a handwritten three", "3"), ("zero", "0")]:
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(text)
        page.keyboard.press("Enter")
        expect(get_result_names(page).first).to_have_text(digit)
    for navigate in (page.go_back, page.reload):
        navigate()
        expect(get_result_names(page).first).to_have_text("3")
        expect(get_input(page, "Search by text")).to_have_value("a handwritten three")
    get_button(page, "With curl").click()
    assert run_curl_command(page, tmp_path)["results"][0]["label"] == "3"

    choose_files(page, "Search by image", make_digit_png(1))
    expect(get_result_names(page).first).to_have_text("1")
    page.reload()
    expect(page.locator("#results")).to_contain_text("Choose it again")


def test_poor_fit_and_unknown_words_are_reported(empty_digits_server, open_page):
    add_item(empty_digits_server, make_digit_png(7), {"title": "cat"})
    page = open_page(empty_digits_server, "/#view=search&text=zero", viewport=SMALL_VIEWPORT)
    expect(page.get_by_text("Nothing fits this search well")).to_be_visible()
    submit_input(page, "Search by text", "a seven")
    expect(page.get_by_text("Nothing fits this search well")).to_be_hidden()

    submit_input(page, "Search by text", "dog")
    expect(page.get_by_text("This model does not know these words")).to_be_visible()
    expect(page.get_by_text("No image has these words")).to_be_visible()
    submit_input(page, "Search by text", "cat")
    expect(get_result_names(page)).to_have_text(["7-0.png"])


def test_matching_substrings_are_highlighted(photo_server, open_page):
    add_item(
        photo_server, make_png(0, "first.png"), {"sku": "QT-7013", "title": f"{MARKUP} Café table"}
    )
    add_item(photo_server, make_png(1, "DSC_4000.png"))
    page = open_page(photo_server)
    for query, name, line, marks in [
        ("qt 7013", "first.png", "sku: QT-7013", ["QT-7013"]),
        ("cafe", "first.png", "title: …Café table", ["Café"]),
        ("dsc_4000", "DSC_4000.png", "name: DSC_4000.png", ["DSC_4000"]),
        ("onerror", "first.png", 'title: …onerror="alert(1)">', ["onerror"]),
    ]:
        submit_input(page, "Search by text", query)
        expect(page.locator("#items mark")).to_have_text(marks)
        expect(page.locator("#items .matches").first).to_contain_text(line)
        expect(get_result_names(page).first).to_have_text(name)


def test_gallery_is_sorted_and_filtered_by_date(photo_server, open_page):
    dates = ["2023-07-20T23:30:00+02:00", "2021-03-01T00:10:00", None, "2023-07-01T08:00:00"]
    for seed, taken in enumerate(dates):
        add_item(photo_server, make_png(seed), taken and {"taken": taken})
    page = open_page(photo_server, timezone_id="America/Los_Angeles")
    get_input(page, "Order").select_option("By date, newest")
    page.reload()
    expect(page.locator("#items :is(h3, .name)")).to_have_text(
        ["July 2023", "0.png", "3.png", "March 2021", "1.png", "No date", "2.png"]
    )
    get_input(page, "Order").select_option("By date, oldest")
    get_input(page, "From").fill("2023-01-01")
    get_input(page, "To").fill("2023-07-20")
    expect(page.locator("#total")).to_contain_text("taken at most 2023-07-20")
    expect(get_result_names(page)).to_have_text(["3.png", "0.png"])
    get_button(page, "Clear filters").click()
    expect(get_input(page, "To")).to_be_empty()


def test_filters_suggest_values_and_explain_empty_results(photo_server, open_page):
    add_item(photo_server, make_png(0), {"brand": "Acme", "price": 5, "size": "9"}, label="Shoe")
    add_item(photo_server, make_png(1), {"brand": "Zed", "price": 30, "size": "8"})
    page = open_page(photo_server)

    def list_suggestions(name):
        return get_input(page, name).evaluate(
            "input => [...input.list.options].map((o) => o.value)"
        )

    expect(page.locator("#known-fields option")).to_have_count(3)
    assert sorted(list_suggestions("Field")) == ["brand", "price", "size"]
    get_input(page, "Field").fill("brand")
    assert sorted(list_suggestions("Value")) == ["Acme", "Zed"]

    for filters, reason, suggestion in [
        ("where=brnad:is:Acme", "No image has a field “brnad”", "brand"),
        ("where=brand:is:acme", "Letter case counts in “brand”", "Acme"),
        ("where=brand:is:Akme", "The commonest values of “brand”", "Acme"),
        ("label=shoe", "No image is labelled “shoe”", "Shoe"),
        ("where=price:at most:19,90", "“price” holds numbers, and “19,90” is not one", None),
        ("where=size:at most:10", "“size” is stored as text", None),
    ]:
        page.goto(f"{photo_server.url}/#view=search&{filters}")
        expect(page.locator("#no-match")).to_contain_text(reason)
        if suggestion:
            expect(page.locator("#no-match button").first).to_have_text(suggestion)
            page.locator("#no-match button").first.click()
            expect(get_result_names(page)).to_have_text(["Shoe"])


def test_scrolling_loads_more_results_with_the_same_filter(empty_digits_server, open_page):
    page = open_page(empty_digits_server, "/#view=search", viewport=SMALL_VIEWPORT)
    expect(page.locator("#total")).to_have_text("1,000 samples")
    expect(get_result_names(page)).to_have_count(60)
    gate = RequestGate(page, "**/gallery?label=4*")
    get_label_checkbox(page, "4").check()
    page.locator("#results .more").dispatch_event("click")
    gate.release()
    expect(get_result_names(page)).to_have_text(["4"] * 60)
    expected_count = len(list_all_items(empty_digits_server, label="4"))
    page.locator("#items li").last.scroll_into_view_if_needed()
    expect(get_result_names(page)).to_have_text(["4"] * expected_count)

    submit_input(page, "Search by text", "a seven")
    expect(page.locator("#total")).to_have_text("Best matches first · labelled 4")
    expect(get_result_names(page)).to_have_text(["4"] * 60)
    page.locator("#items li").last.scroll_into_view_if_needed()
    expect(get_result_names(page)).to_have_text(["4"] * expected_count)
    expect(page.locator("#items input:visible")).to_have_count(0)  # samples cannot be changed


def test_filters_apply_to_browsing_and_to_search(photo_server, open_page):
    for seed, (price, taken) in enumerate([(5, "2021-03-01"), (30, "2024-06-01"), (8, "2024-01")]):
        add_item(photo_server, make_png(seed), {"price": price, "taken": taken}, collection="shop")
    add_item(photo_server, make_png(3), {"price": 5, "taken": "2024-02"})
    page = open_page(photo_server)
    page.get_by_role("radio", name="shop").check()
    for name, operator, value in [("price", "at most", "20"), ("taken", "at least", "2023")]:
        get_input(page, "Field").fill(name)
        get_input(page, "Comparison").select_option(operator)
        submit_input(page, "Value", value)
    expect(get_result_names(page)).to_have_text(["2.png"])
    submit_input(page, "Search by text", "red")
    page.reload()
    expect(page.locator("#total")).to_contain_text("Best matches first · in shop · price at most")
    expect(get_result_names(page)).to_have_text(["2.png"])
    get_button(page, "Remove taken at least 2023").click()
    expect(get_result_names(page)).to_have_count(2)


def test_find_similar_uses_the_stored_embedding(photo_server, open_page):
    items = [add_item(photo_server, make_png(seed)) for seed in range(4)]
    page = open_page(photo_server)
    get_button(page, "Open 1.png").press("Enter")
    with page.expect_request("**/similar?*") as event:
        get_button(page, "Find similar").press("Enter")
    assert event.value.method == "GET"
    expected = photo_server.client.get("/similar", params={"id": items[1]["id"]}).json()["results"]
    expect(get_result_names(page)).to_have_text([item["name"] for item in expected])
    open_view(page, "Classify")
    # The query item is not an input image.
    expect(get_button(page, "Add to gallery")).to_be_disabled()


def test_failed_thumbnail_is_reported_and_retried(photo_server, open_page):
    add_item(photo_server, make_png(0))
    page = open_page(
        photo_server, setup=lambda page: page.route("**/image", lambda route: route.abort())
    )
    expect(page.get_by_text("Did not load", exact=True)).to_be_visible()
    page.unroute("**/image")
    get_button(get_notices(page), "Try again").click()
    expect_loaded_images(page.locator("#items img"), 1)
    expect(page.get_by_text("Did not load", exact=True)).to_be_hidden()


def test_full_matches_are_separated_and_their_absence_is_stated(photo_server, open_page):
    add_item(photo_server, make_png(0, "IMG_1000.jpg"), {"sku": "4711-B"})
    add_item(photo_server, make_png(1, "IMG_2000.jpg"), {"title": "blue box"})
    page = open_page(photo_server, "/#view=search&text=4711-B")
    rows = page.locator("#items :is(h3, .name)")
    expect(rows).to_have_text(["Full matches", "IMG_1000.jpg", "Other results", "IMG_2000.jpg"])
    expect(page.locator("#items .matches")).to_have_text(["sku: 4711-B", ""])

    for query in ("IMG_9999.jpg", "blue kettle"):
        with page.expect_response("**/search?*"):
            submit_input(page, "Search by text", query)
        expect(page.locator("#results")).to_have_attribute("data-status", "done")
        expect(page.locator("#items h3")).to_contain_text(["No name, label or field matches"])
        expect(page.locator("#items mark")).to_have_count(0)


def test_results_are_grouped_by_a_field_and_a_group_expands(photo_server, open_page):
    for seed, sku in enumerate(["A-1", "A-1", "A-1", "B-2"]):
        add_item(photo_server, make_png(seed), {"sku": sku})
    page = open_page(photo_server, "/#view=search&text=red")
    expect(get_result_names(page)).to_have_count(4)
    get_input(page, "Group by").select_option("One per sku")
    page.reload()
    expect(get_result_names(page)).to_have_count(2)
    get_button(page, "Show the 3 images with sku A-1").click()
    expect(get_result_names(page)).to_have_count(3)
    assert sorted(get_result_names(page).all_inner_texts()) == ["0.png", "1.png", "2.png"]


def test_required_model_replaces_similarity_results(empty_digits_server, open_page):
    """The server's tests cover `required_model`. Mocking it here avoids starting another server."""

    def mock_store(page):
        page.route("**/store", lambda route: route.fulfill(json={"required_model": "my photos"}))

    for digit in (0, 1):
        add_item(empty_digits_server, make_digit_png(digit), {"sku": f"QT-701{digit}"})
    page = open_page(empty_digits_server, "/#view=search&text=zero", setup=mock_store)
    expect(page.locator("#required-model")).to_contain_text("clipserve serve --model 'my photos'")
    expect(page.locator("#no-match")).to_have_text("This search needs the model my photos")
    expect(get_result_names(page)).to_have_count(0)
    submit_input(page, "Search by text", "QT-7011")
    expect(get_result_names(page)).to_have_text(["1-0.png"])
    choose_files(page, "Search by image", make_digit_png(0))
    expect(page.locator("#no-match")).to_be_visible()
    expect(get_result_names(page)).to_have_count(0)
