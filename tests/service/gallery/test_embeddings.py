"""Vectors in item responses, and as the query of /similar."""

import numpy as np
import pytest

from service.gallery.domain.items import Item, ItemWithBlobs
from tests.service.gallery.api_helpers import (
    add_item,
    get_status_and_code,
    list_all_items,
    post_similar,
)
from tests.tiny import make_random_png

DIM = 16


def test_items_include_their_embedding_on_request(server, store):
    samples = list_all_items(server, embedding=True)
    assert samples[1]["embedding"] == np.eye(DIM)[1].tolist()
    item = add_item(server, 0, id="a")
    store.put([ItemWithBlobs(Item("pending", None, "default"), b"not an image", {})])
    [expected] = server.client.post("/embed", content=make_random_png(0)).json()["embeddings"]
    response = server.client.get("/gallery/a?embedding=true").json()
    assert response == item | {"embedding": pytest.approx(expected, abs=1e-5)}
    pending, embedded = list_all_items(server, embedding=True, limit=1)
    assert (pending["embedding"], embedded) == (None, response)
    assert "embedding" not in list_all_items(server)[1]


@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_embedding_query_equals_the_image_query(server, scale):
    for seed in range(4):
        add_item(server, seed, id=str(seed))
    embedding = scale * np.array(server.client.get("/gallery/2?embedding=true").json()["embedding"])
    for options in [{}, {"text": "red"}]:
        response = server.client.post("/similar", json={"embedding": embedding.tolist(), **options})
        assert response.json()["results"] == [
            result | {"similarity": pytest.approx(result["similarity"], abs=1e-5)}
            for result in post_similar(server, 2, **options)["results"]
        ]


@pytest.mark.parametrize(
    "embedding",
    [[], [1] * (DIM - 1), [1] * (DIM + 1), [0] * DIM, [[1] * DIM], "x"]
    + [[value] * DIM for value in ("NaN", "inf", None)],
)
def test_invalid_embedding_is_rejected(server, embedding):
    response = server.client.post("/similar?text=a", json={"embedding": embedding})
    assert get_status_and_code(response) == (422, "bad_option") and "`embedding`" in response.text


@pytest.mark.parametrize("literal", ["NaN", "Infinity", "1e999"])
def test_non_finite_json_literal_is_rejected(server, literal):
    body = f'{{"embedding": [{", ".join([literal] * DIM)}]}}'
    assert server.client.post("/similar", content=body).status_code == 422


def test_embedding_excludes_an_id(server):
    response = server.client.post("/similar?id=s1", json={"embedding": [1] * DIM})
    assert get_status_and_code(response) == (422, "mixed_input")
