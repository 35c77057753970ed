"""`group_by` on /similar and /search."""

import asyncio
import json

import numpy as np
import pytest

from service.gallery.domain.items import Item, ItemWithBlobs, VectorQuery
from service.gallery.retrieval.collector import HitCollector
from tests.service.gallery.api_helpers import add_item

SKUS = ["a", "a", "b", 1, True, "1", 1.0, None, "", "a", None, "", "é", "e\u0301", ["b"]]
GROUPS = ["a", "a", "b", "1.0", "true", "1", "1.0", 7, 8, "a", 10, 11, "é", "é", "b"]


@pytest.mark.parametrize("path", ["/similar?text=red", "/search?q=red"])
def test_each_group_has_its_best_item_and_its_size(server, path):
    for index, sku in enumerate(SKUS):
        metadata = json.dumps({"n": index} | ({} if sku is None else {"sku": sku}))
        add_item(server, index, id=str(index), label=["red", "blue"][index % 2], metadata=metadata)

    def get_results(query):
        response = server.client.get(f'{path}&where={{"n":{{"$ne":0}}}}&{query}')
        return response.raise_for_status().json()["results"]

    best_by_group = {}
    for result in get_results("k=99"):
        group = GROUPS[int(result["id"])]
        assert "group_size" not in result
        best_by_group.setdefault(group, result | {"group_size": GROUPS[1:].count(group)})
    expected = list(best_by_group.values())
    assert get_results("k=99&group_by=sku") == expected
    pages = [get_results(f"k=3&offset={offset}&group_by=sku") for offset in range(0, 12, 3)]
    assert [result for page in pages for result in page] == expected


def test_large_group_is_skipped_without_reading_it(open_store):
    (store, search), hit_counts = open_store("aa"), []
    store.put(
        [
            ItemWithBlobs(
                Item(str(index), None, "c", None, {"sku": index // 300}),
                b"x",
                {"aa": np.array([1 - index / 900, 0], np.float32)},
            )
            for index in range(900)
        ]
    )

    async def search_and_count(query):
        result = search(query)
        hit_counts.append(len(result.hits))
        return result

    collector = HitCollector(search_and_count, 2, group_by="sku")
    asyncio.run(collector.collect(VectorQuery(np.array([1, 0], np.float32), 2)))
    assert [hit.item.id for hit in collector.hits] == ["0", "300"]
    assert sum(hit_counts) < 100
