"""SQL, the in-memory mask and a reference implementation evaluate filters identically."""

import operator
import random

import numpy as np
import pytest

from service.gallery.domain.filters import Filter, parse_where
from service.gallery.domain.items import Item, ItemWithBlobs, VectorQuery
from service.gallery.stores.queries.bulk import delete_batch, plan_removal
from service.gallery.stores.queries.listing import read_page

KEYS = ["a", "A", "a.b", "", "é'\"; --?%s{}"]
TEXTS = ["", "a", "A", "a ", "ab", "a%", "a_", "1", "true", "é", "\uffff", "😀", "😀b", "x" * 3000]
DATES = ["2023-07-20", "2023-07-20T23:59:59+02:00", "2023-07-21 00:00", "2023-12", "2024-01-01"]
TEXTS += [*DATES, "2023", "2023-07-2x", "2023-0042", "20231"]
SCALARS = [*TEXTS, 0, 1, 1.0, -1, -2, 0.1, 1e-7, 2**53, 2**53 - 1, True, False]
COMPARISONS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}
X = np.array([1, 0], np.float32)


def matches_where(metadata, where):
    def matches_operator(key, name, operand):
        value = metadata.get(key, [])
        same_type_values = [
            element
            for element in (value if isinstance(value, list) else [value])
            if all(isinstance(element, kind) == isinstance(operand, kind) for kind in (str, bool))
        ]
        if operand in ("2023", "2023-12", "2023-07-20", "2024-01-01") and name != "$prefix":
            same_type_values = [
                operand if element in DATES and element.startswith(operand) else element
                for element in same_type_values
            ]
        match name:
            case "$eq" | "$ne":
                return (operand in same_type_values) == (name == "$eq")
            case "$in" | "$nin":
                return any(matches_operator(key, "$eq", element) for element in operand) == (
                    name == "$in"
                )
            case "$exists":
                return (key in metadata) == operand
        return any(
            COMPARISONS.get(name, str.startswith)(element, operand) for element in same_type_values
        )

    def matches_clause(key, predicates):
        if key in ("$and", "$or"):
            return (all if key == "$and" else any)(
                matches_where(metadata, part) for part in predicates
            )
        predicates = predicates if isinstance(predicates, dict) else {"$eq": predicates}
        return all(matches_operator(key, *predicate) for predicate in predicates.items())

    return all(matches_clause(*entry) for entry in where.items())


def create_random_item(rng, index):
    metadata = {
        key: rng.choice([rng.choice(SCALARS), rng.choices(TEXTS, k=rng.randrange(3))])
        for key in rng.sample(KEYS, 3)
    }
    return Item(str(index), rng.choice([None, "p", "q"]), "cd"[index % 2], None, metadata)


def create_random_where(rng, depth=2):
    if depth and rng.random() < 0.4:
        parts = [create_random_where(rng, depth - 1) for _ in range(rng.randint(1, 3))]
        return {rng.choice(["$and", "$or"]): parts}
    operands = {
        **{name: rng.choice(SCALARS) for name in ("$eq", "$ne")},
        **{name: rng.choice(SCALARS[:-2]) for name in COMPARISONS},
        **{name: rng.sample(SCALARS, rng.randrange(5)) for name in ("$in", "$nin")},
        "$exists": rng.random() < 0.5,
        "$prefix": rng.choice(TEXTS),
    }
    predicates = dict(rng.sample(list(operands.items()), rng.choice([1, 1, 1, 2])))
    return {rng.choice(KEYS): predicates if rng.random() < 0.9 else rng.choice(SCALARS)}


def test_listing_search_and_deletion_match_the_reference_as_items_change(open_store):
    rng, (store, search), items, sizes = random.Random(0), open_store("aa"), {}, set()
    for _ in range(8):
        added = [create_random_item(rng, rng.randrange(60)) for _ in range(30)]
        store.put([ItemWithBlobs(item, b"x", {"aa": X}) for item in added])
        items |= {item.id: item for item in added}
        for item_id in rng.sample(list(items), 5):
            edited = items[item_id] = create_random_item(rng, int(item_id))
            store.update(item_id, lambda _, edited=edited: edited)
        for _ in range(60):
            where = create_random_where(rng)
            labels, collections = (
                rng.choice(["", "", element[0], element]) for element in ("pq", "cd")
            )
            item_filter = Filter(frozenset(labels), frozenset(collections), parse_where(where))
            expected = {
                item.id: item
                for item in items.values()
                if matches_where(item.metadata, where)
                and (not labels or item.label in set(labels))
                and item.collection in (collections or "cd")
            }
            assert {
                item.id: item for item in read_page(store, item_filter, 99).items
            } == expected, where
            hits = search(VectorQuery(X, 99, item_filter)).hits
            assert {hit.item.id: hit.item for hit in hits} == expected, where
            sizes.add(len(expected))
        deleted = sum(
            delete_batch(store, batch, item_filter) for batch in plan_removal(store, item_filter)
        )
        assert deleted == len(expected)
        items = {item_id: items[item_id] for item_id in items.keys() - expected}
    assert len(sizes) > 20


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ([], "JSON object"),
        ({"$and": []}, "one or more"),
        ({"$or": [{}]}, "JSON object"),
        ({"$not": {"a": 1}}, "not a field"),
        ({"a": {}}, "takes a string"),
        ({"a": None}, r"\$exists"),
        ({"a": ["x"]}, r"\$in"),
        ({"a": {"$regex": "x"}}, "not an operator"),
        ({"a": {"$lt": True}}, "a string or a number"),
        ({"a": {"$in": "x"}}, "takes a list"),
        ({"a": {"$nin": "x"}}, "takes a list"),
        ({"a": {"$exists": 1}}, "true or false"),
        ({"a": {"$prefix": 1}}, "takes a string"),
        ({"a": 2**53 + 1}, "as a string"),
        ({"a": "\0"}, "NUL"),
        ({"$or": [{"a": 1, "b": {"$in": []}}] * 40}, "at most 64"),
        ({key: {"$in": list(range(600))} for key in "ab"}, "at most 1,000"),
    ],
)
def test_invalid_condition_is_rejected_with_its_cause(where, cause):
    with pytest.raises(ValueError, match=cause):
        parse_where(where)
