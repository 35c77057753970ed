import numpy as np

from service.few_shot.support_sets import SupportSetCache
from service.gallery.domain.items import Item, ItemWithBlobs
from tests.service.gallery.conftest import open_store  # noqa: F401

X, Y = np.eye(2, dtype=np.float32)


def test_support_set_is_replaced_only_when_its_examples_change(open_store):  # noqa: F811
    store, _ = open_store("aa")
    cache = SupportSetCache(store)

    def make_entry(name, vector, label="cat", collection="pets", **metadata):
        return ItemWithBlobs(Item(name, label, collection, None, metadata), b"x", {"aa": vector})

    def load_contents():
        support_set = cache.load("pets")
        return [item.id for item in support_set.items], support_set.vectors.tolist()

    assert load_contents() == ([], [])
    store.put([make_entry("a", X, None), make_entry("b", Y), make_entry("c", X, None, tags=[])])
    before = cache.load("pets")
    assert load_contents() == (["b", "c"], [[0, 1], [1, 0]])
    store.put([make_entry("d", X, collection="other"), make_entry("e", X, None)])
    assert cache.load("pets") is before
    store.update("a", lambda item: item._replace(label="dog"))
    store.update("c", lambda item: item._replace(collection="other"))
    assert load_contents() == (["a", "b"], [[1, 0], [0, 1]])
    store.delete("a")
    assert load_contents() == (["b"], [[0, 1]])
