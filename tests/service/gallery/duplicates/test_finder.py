from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw

from model.images.decode import DEFAULT_LIMITS
from model.runtime import DuplicateThresholds
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.duplicates import pairs
from service.gallery.duplicates.finder import DuplicateFinder
from service.gallery.duplicates.groups import EMPTY_GROUPING, update_grouping
from tests.service.gallery.api_helpers import add_item, get_status_and_code
from tests.service.gallery.duplicates.images import EDITS, draw_payment, scale_image
from tests.tiny import encode_image

# For slow tests of the pixel comparison alone. The other tests run its queries on both stores.
ONE_STORE = pytest.mark.parametrize("store_type", ["sqlite"])


def compute_components(vectors, min_similarity):
    """Return for each row the lowest row in its connected component of similar pairs."""
    reach = vectors @ vectors.T >= min_similarity
    for _ in range(9):
        reach = reach.astype(np.float32) @ reach.astype(np.float32) > 0
    return reach.argmax(1)


@pytest.mark.parametrize("min_similarity", [0.5, 0.9, 0.97])
def test_incremental_groups_match_brute_force_as_items_change(min_similarity, monkeypatch):
    monkeypatch.setattr(pairs, "PCA_DIM", 4)
    monkeypatch.setattr(pairs, "TILE_SIZE", 37)
    random = np.random.default_rng(0)
    vectors = random.choice(random.standard_normal((90, 12)), 400)
    vectors = (vectors + 0.2 * random.standard_normal((400, 12))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    grouping, present = EMPTY_GROUPING, random.random(400) < 0.7
    for _ in range(4):
        row_ids = np.flatnonzero(present)
        grouping = update_grouping(
            grouping, row_ids, partial(pairs.join_similar, vectors.__getitem__, min_similarity)
        )
        expected = row_ids[
            compute_components(vectors[row_ids], min_similarity - pairs.COSINE_TOLERANCE)
        ]
        assert grouping.group_ids.tolist() == expected.tolist() != row_ids.tolist()
        present ^= random.random(400) < 0.05


def test_duplicates_are_grouped_filtered_and_paged(server):
    def list_groups(**options):
        pages = [server.client.get("/duplicates", params={"min_similarity": 1} | options).json()]
        while pages[-1]["next"]:
            pages.append(server.client.get(pages[-1]["next"]).json())
        return ["".join(item["id"] for item in group) for page in pages for group in page["groups"]]

    assert list_groups() == []
    for item_id, seed in zip("abcdefgh", [1, 2, 3, 2, 1, 1, 4, 4], strict=True):
        add_item(server, seed, id=item_id, label="late" if item_id > "d" else "early")
    assert (
        list_groups()
        == list_groups(limit=1)
        == ["aef", "bd", "gh"]
        == list_groups(compare_pixels=True)
    )
    assert list_groups(label="late") == ["ef", "gh"]
    (
        server.client.delete("/gallery/a"),
        server.client.delete("/gallery/b"),
        add_item(server, 3, id="i"),
    )
    assert list_groups() == ["ci", "ef", "gh"]
    assert get_status_and_code(server.client.get("/duplicates?min_similarity=0")) == (
        422,
        "bad_option",
    )


def test_pixel_test_separates_images_with_the_same_vector(open_store, monkeypatch):
    monkeypatch.setattr(pairs, "TILE_SIZE", 5)

    def draw_image(seed):
        """All have the same large shapes, as photos of one location do, and different details."""
        large = np.random.default_rng(99).integers(0, 256, (3, 3, 3), np.uint8)
        small = np.random.default_rng(seed).integers(0, 256, (10, 10, 3), np.uint8)
        return Image.blend(
            *(Image.fromarray(pixels).resize((400, 300)) for pixels in (large, small)), 0.4
        )

    files = {
        "a": encode_image(draw_image(0)),
        "other scene": encode_image(draw_image(1)),
        "b cropped": encode_image(draw_image(2).crop((30, 0, 400, 270)), "JPEG"),
        "other colours": encode_image(Image.merge("RGB", draw_image(0).split()[::-1])),
        "black": encode_image(Image.new("L", (50, 50))),
        "white": encode_image(Image.new("L", (50, 50), 255)),
        "b": encode_image(draw_image(2)),
        "a small": encode_image(draw_image(0).resize((160, 120)), "JPEG", quality=40),
        "a cropped": encode_image(draw_image(0).crop((20, 15, 380, 285)), "WEBP"),
        "unreadable": b"x",
        "unreadable too": b"y",
    }
    store, _ = open_store("aa")
    vectors = {"aa": np.array([1, 0], np.float32)}
    store.put([ItemWithBlobs(Item(name, None, "default"), files[name], vectors) for name in files])
    for _ in range(2):  # the second time, from the cached 32 px thumbnails
        grouping = DuplicateFinder(store, DEFAULT_LIMITS).find(
            Filter(), DuplicateThresholds(0.9, 0.98)
        )
        groups = [[list(files)[n - 1] for n in group] for group in grouping.get_page(0, 9, 99)[0]]
        assert groups == [["a", "a small", "a cropped"], ["b cropped", "b"]]


@ONE_STORE
@pytest.mark.parametrize("copies_come_first", [False, True])
def test_receipt_copies_are_found_among_near_duplicates(open_store, copies_come_first):
    files = {f"receipt {seed}": encode_image(draw_payment(seed)) for seed in range(8)}
    files |= {name: edit(draw_payment(seed)) for seed, (name, edit) in enumerate(EDITS.items())}
    if copies_come_first:
        files = dict(reversed(files.items()))
    store, _ = open_store("aa")
    vectors = {"aa": np.array([1, 0], np.float32)}
    store.put([ItemWithBlobs(Item(name, None, "default"), files[name], vectors) for name in files])
    grouping = DuplicateFinder(store, DEFAULT_LIMITS).find(Filter(), DuplicateThresholds(0.9, 0.98))
    groups = [[list(files)[n - 1] for n in group] for group in grouping.get_page(0, 9, 99)[0]]
    expected = [sorted([f"receipt {seed}", name]) for seed, name in enumerate(EDITS)]
    assert sorted(map(sorted, groups)) == sorted(expected)


@ONE_STORE
@pytest.mark.parametrize("order", ["t012", "01t2", "012t"])
def test_thumbnail_that_matches_several_receipts_does_not_join_them(open_store, order):
    images = {digit: draw_payment(0) for digit in "012"}
    for digit, image in images.items():
        ImageDraw.Draw(image).text((100, 500), f"No. 41{digit}7", "black", font_size=16)
    images["t"] = scale_image(images["0"], 0.2)
    store, _ = open_store("aa")
    finder, vectors = DuplicateFinder(store, DEFAULT_LIMITS), {"aa": np.array([1, 0], np.float32)}
    for name in order:
        store.put([ItemWithBlobs(Item(name, None, "default"), encode_image(images[name]), vectors)])
        incremental = finder.find(Filter(), DuplicateThresholds(0.9, 0.98))
    from_scratch = DuplicateFinder(store, DEFAULT_LIMITS).find(
        Filter(), DuplicateThresholds(0.9, 0.98)
    )
    for grouping in incremental, from_scratch:
        [group] = grouping.get_page(0, 9, 99)[0]
        assert len(group) == 2 and order.index("t") + 1 in group
