"""The query types and pagination of /similar."""

import numpy as np
import pytest

from tests.service.gallery.api_helpers import add_item, find_similar_ids, get_status_and_code
from tests.tiny import make_random_png


def test_a_query_mixes_an_image_or_an_item_with_texts(server):
    for n in range(12):
        add_item(server, n, id=str(n))
    files = [("file", make_random_png(n)) for n in range(12)]
    vectors = np.array(server.client.post("/embed", files=files).json()["embeddings"])
    red, dog = np.array(server.client.get("/embed?text=red&text=dog").json()["embeddings"])

    for options, image, query in [
        ({"id": "3"}, None, vectors[3]),
        ({"id": "3", "text": "red"}, None, vectors[3] + red),
        ({"text": "red", "text_weight": 3}, make_random_png(3), vectors[3] + 3 * red),
        ({"text": "red", "not_text": "dog"}, None, red - dog / 2),
        (
            {"text": "red", "not_text": "dog", "exact": True},
            make_random_png(3),
            vectors[3] + red - dog / 2,
        ),
    ]:
        results = server.client.post("/similar", params=options, content=image).json()["results"]
        scores = vectors @ query / np.linalg.norm(query)
        best = [n for n in np.argsort(-scores) if str(n) != options.get("id")][:5]
        assert [result["similarity"] for result in results] == pytest.approx(scores[best], abs=1e-4)
        assert options.get("id") not in [result["id"] for result in results]
        if not image:
            assert server.client.get("/similar", params=options).json()["results"] == results


def test_a_sample_can_be_the_query(server):
    results = server.client.get("/similar?id=s1&k=100").json()["results"]
    assert [result["id"] for result in results] == [f"s{n}" for n in range(8) if n != 1]


def test_pages_do_not_overlap_even_among_equal_items(server):
    for n in range(30):
        add_item(server, n % 2, id=str(n))
    pages = [find_similar_ids(server, 0, k=4, offset=offset) for offset in range(0, 32, 4)]
    assert [result for page in pages for result in page] == find_similar_ids(server, 0, k=30)


def test_missing_or_ambiguous_query_is_rejected(server):
    client = server.client
    assert get_status_and_code(client.get("/similar?not_text=a")) == (422, "missing_option")
    assert get_status_and_code(client.post("/similar")) == (422, "missing_image")
    assert get_status_and_code(client.post("/similar?id=s1", content=make_random_png(0))) == (
        422,
        "mixed_input",
    )
    assert get_status_and_code(client.get("/similar?id=absent")) == (404, "not_found")
