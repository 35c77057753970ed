"""GET /search, and the fields that are hidden from the read key."""

import json

import pytest

from service.gallery.domain.items import Hit, Item
from service.gallery.retrieval.hybrid import rerank_by_words
from tests.service.gallery.api_helpers import add_item, get_status_and_code, list_all_items
from tests.service.serving import serve

ITEMS = {
    "code": {"metadata": {"sku": "QT-7013", "barcode": 4006381333931}},
    "longer": {"metadata": {"sku": "QT-70135", "title": "Red shoes with laces"}},
    "title": {"metadata": {"title": "Red shoes", "brand": "Acme"}},
    "file": {"name": "DSC_4000.JPG", "metadata": {"path": "Århus/DSC_4000.JPG", "root": "/secret"}},
    "carpet": {
        "label": "carpet",
        "metadata": {"tags": ["Cre\u0300me", "Straße", "東京タワー", "किताब"]},
    },
}


def add_items(server):
    for seed, (item_id, options) in enumerate(ITEMS.items()):
        add_item(
            server, seed, id=item_id, **options | {"metadata": json.dumps(options["metadata"])}
        )


def search(server, q, **options):
    response = server.client.get("/search", params={"q": q, "k": 99, **options})
    assert response.status_code == 200, response.text
    return response.json()


def list_matches(server, q, **options):
    results = search(server, q, **options)["results"]
    return [(result["id"], *result["matched"]) for result in results if result["matched"]]


def test_query_ranks_its_item_first(server):
    add_items(server)
    for q, best in {
        "QT-7013": ("code", "sku"),
        "qt 7013": ("code", "sku"),
        "qt7013": ("code", "sku"),
        "QT-70135": ("longer", "sku"),
        "4006381": ("code", "barcode"),
        "red SHOES": ("title", "title"),
        "shoes laces": ("longer", "title"),
        "acme red": ("title", "title", "brand"),
        "DSC_4000": ("file", "name", "path"),
        "dsc_40": ("file", "name", "path"),
        "arhus": ("file", "path"),
        "CRÈME strasse": ("carpet", "tags"),
        "किताब": ("carpet", "tags"),
        "東京": ("carpet", "tags"),
        '"carpet"* -(:': ("carpet", "label"),
    }.items():
        assert search(server, q)["results"][0]["id"] == best[0], q
        assert list_matches(server, q)[0] == best, q
    for q in ["car", "ताक", "secret", "' OR \"\\ NEAR(* & !", "\0", "§"]:
        assert list_matches(server, q) == [], q
    assert list_matches(server, "red", where='{"brand": "Acme"}') == [("title", "title")]


def test_results_mark_full_matches_and_their_substrings(server):
    add_items(server)
    results = search(server, "red shoes laces")["results"]
    assert [result["full_match"] for result in results] == [True] + [False] * 4
    assert results[0]["highlights"] == {"title": ["Red", "shoes", "laces"]}
    assert not search(server, "red shoes laces", offset=1)["results"][0]["full_match"]
    for result in search(server, "DSC_9999.JPG")["results"]:
        assert (result["full_match"], result["matched"], result["highlights"]) == (False, [], {})


def test_edits_and_replacements_update_the_terms(server):
    add_items(server)
    server.client.patch("/gallery/title", json={"label": "rug", "metadata": {"brand": None}})
    add_item(server, 0, id="carpet", label="mat")
    for q, best in [("rug", "title"), ("mat", "carpet")]:
        assert search(server, q, k=1)["results"][0]["id"] == best
    assert list_matches(server, "acme carpet") == []


def test_pages_are_consistent_and_other_results_rank_by_similarity(server):
    for seed in range(14):
        add_item(server, seed, label=["red", "red shoe", None][seed % 3])
    results = search(server, "red")["results"]
    assert [result["label"] for result in results] == ["red"] * 5 + ["red shoe"] * 5 + [None] * 4
    pages = [search(server, "red", k=3, offset=n)["results"] for n in range(0, 14, 3)]
    assert [result["id"] for page in pages for result in page] == [
        result["id"] for result in results
    ]
    similar = server.client.get("/similar?text=blue&not_text=red&k=99").json()["results"]
    results_by_search = search(server, "blue", not_text="red")["results"]
    assert [result["id"] for result in results_by_search] == [result["id"] for result in similar]


def test_rare_word_bonus_only_breaks_near_ties():
    labels = {0.12: None, 0.101: None, 0.1: "acme"}
    hits = [Hit(Item(str(score), label, "c"), score) for score, label in labels.items()]
    ranked = rerank_by_words({"red", "shoes", "by", "acme"}, hits)
    assert [hit.similarity for hit in ranked] == [0.12, 0.1, 0.101]


def test_out_of_vocabulary_query_returns_only_full_matches(digits_server):
    for q in ["a dog on a beach", "sunset", "a cat", "house", "?"]:
        response = search(digits_server, q)
        assert (
            response["words_only"] and response["results"] == [] and "--model" in response["hint"]
        )
    for q in ["7", "a thick seven"]:
        response = search(digits_server, q, k=3, check_fit=True)
        assert [result["label"] for result in response["results"]] == ["7"] * 3 and response[
            "confident"
        ]
        assert (response["words_only"], response["hint"]) == (False, None)


@pytest.fixture
def authenticated_server(tiny_model):
    with serve(model=tiny_model, api_key="w" * 20, read_key="r" * 20) as server:
        server.client.headers["Authorization"] = "Bearer " + "w" * 20
        yield server


def test_read_key_cannot_read_roots_or_the_trash(authenticated_server):
    server = authenticated_server
    for item_id, root in zip("abcde", [f"/secret/{n}" for n in "21301"], strict=True):
        add_item(server, 0, id=item_id, label=item_id, metadata=json.dumps({"root": root, "n": 1}))
    server.client.delete("/gallery/d?trash=true")
    paths = ["/gallery", "/gallery/a", "/similar?text=a", "/search?q=a", "/fields", "/duplicates"]
    assert all("secret" in server.client.get(path).text for path in paths)

    server.client.headers["Authorization"] = "Bearer " + "r" * 20
    for path in [*paths, "/gallery?sort=root&limit=1"]:
        response = server.client.get(path)
        assert response.is_success and "secret" not in response.text
    assert list_all_items(server, sort="root") == list_all_items(server)
    for predicate in [{"$prefix": "/s"}, {"$exists": True}, {"$gt": ""}, "/secret/1"]:
        where = {"where": json.dumps({"$or": [{"root": predicate}, {"n": 2}]})}
        for path in ["/gallery", "/similar?text=a", "/search?q=a", "/fields", "/duplicates"]:
            url = server.client.build_request("GET", path).url.copy_merge_params(where)
            assert next(iter(server.client.get(url).json().values())) == [], path
    results = server.client.get("/similar?text=a&group_by=root").json()["results"]
    assert [result["group_size"] for result in results] == [1] * 4
    for path in ["/trash", "/trash/1/image"]:
        assert get_status_and_code(server.client.get(path)) == (403, "read_only_key")
