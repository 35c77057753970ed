"""Migration of every released gallery format to the current index terms."""

from contextlib import closing

import pytest

from service.gallery.domain.filters import Filter
from service.gallery.stores.factory import open_store
from service.gallery.stores.queries.listing import read_page
from service.gallery.stores.sql.rows import serialize_terms
from service.gallery.text.query import ParsedQuery
from service.settings import Settings
from tests.compatibility import FORMAT_3
from tests.compatibility.conftest import released, storage  # noqa: F401


def find_ids(store, text):
    filters = [Filter(terms=terms) for terms in ParsedQuery(text).iter_full_match_queries()]
    return {item.id for item_filter in filters for item in read_page(store, item_filter, 99).items}


def test_migration_rebuilds_all_terms_and_adds_the_file_columns(storage):  # noqa: F811
    with closing(open_store(Settings(**storage))) as store:
        items = read_page(store, Filter(), 99).items
        stored_terms = dict(store.fetch_rows("SELECT id, words FROM gallery_items"))
        assert items and stored_terms == {item.id: serialize_terms(item) for item in items}
        assert all(item.id in find_ids(store, item.label) for item in items if item.label)
        assert set(store.fetch_rows("SELECT pixel_digest, embedded_fields FROM gallery_files")) <= {
            ("", None)
        }
        if "state_dir" in storage:
            with store.begin_write() as db:  # raises if the index differs from the column
                db.execute(
                    "INSERT INTO gallery_words (gallery_words, rank) VALUES ('integrity-check', 1)"
                )


@pytest.mark.parametrize("released", [FORMAT_3], ids=["format_3"])
def test_migrated_item_matches_queries_that_format_3_missed(storage):  # noqa: F811
    with closing(open_store(Settings(**storage))) as store:
        for text in ["서울", "احمد", "京都", "obrien", "417"]:
            assert find_ids(store, text) == {"plain"}, text
        assert find_ids(store, "東京") == set()
