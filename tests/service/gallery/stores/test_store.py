"""The contract of both stores for vectors from different models."""

import numpy as np

from service.gallery.domain.items import Item, ItemCounts, ItemWithBlobs, VectorQuery

X, Y = np.eye(2, dtype=np.float32)


def create_entry(name, vector, original=b"image"):
    return ItemWithBlobs(Item(name, None, "default"), original, {"aa": vector})


def test_vectors_of_two_models_are_never_compared_at_the_same_dimension(open_store):
    (first, search_first), (second, search_second) = open_store("aa"), open_store("bb")
    first.put([create_entry("a", X)])
    assert search_second(VectorQuery(X, 5)) == ([], ItemCounts(items=1, embedded=0))

    [(row_id, _, _)] = second.list_pending(0, 10)
    assert second.get_stored_image(row_id) == b"image"
    second.add_vectors([(row_id, Y)])
    second.add_vectors([(row_id, Y)])
    assert second.list_pending(0, 10) == [] and second.get_counts() == ItemCounts(1, 1)
    assert [hit.similarity for hit in search_first(VectorQuery(X, 5)).hits] == [1]
    assert [hit.similarity for hit in search_second(VectorQuery(X, 5)).hits] == [0]


def test_vector_of_a_concurrently_replaced_item_is_discarded(open_store):
    (first, _), (second, _) = open_store("aa"), open_store("bb")
    first.put([create_entry("a", X)])
    [(row_id, _, _)] = second.list_pending(0, 10)
    first.put([create_entry("a", Y, b"another image")])
    second.add_vectors([(row_id, X)])
    assert second.get_counts().pending == 1


def test_a_put_may_span_many_statements(open_store):
    store, _ = open_store("aa")
    large = bytes(5 << 20)
    store.put([create_entry(str(n), X, large if n < 3 else b"x") for n in range(600)])
    assert store.get_counts() == ItemCounts(600, 600)
    assert store.get_stored_image(3) == large


def test_job_lock_is_exclusive_per_model(open_store):
    (first, _), (twin, _), (other, _) = open_store("aa"), open_store("aa"), open_store("bb")
    with (
        first.try_job_lock("job") as is_acquired,
        twin.try_job_lock("job") as is_twin_acquired,
        other.try_job_lock("job") as is_other_acquired,
    ):
        assert (is_acquired, is_twin_acquired, is_other_acquired) == (True, False, True)
    with twin.try_job_lock("job") as is_acquired:
        assert is_acquired
