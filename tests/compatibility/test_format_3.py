"""What migration adds to an older gallery, and when it leaves the gallery untouched."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from model.errors import ClipserveError
from service.gallery.domain.filters import Filter, parse_where
from service.gallery.stores.factory import open_for_reading, open_store
from service.gallery.stores.migrations import FORMAT_VERSION
from service.gallery.stores.queries.listing import read_page
from service.gallery.text.query import ParsedQuery
from service.settings import Settings
from tests.compatibility import FORMAT_1, FORMAT_2
from tests.compatibility.test_gallery_migration import version


@pytest.mark.parametrize("released", [FORMAT_1, FORMAT_2], ids=["format_1", "format_2"])
def test_items_gain_their_words_sizes_and_composed_names(released, storage):
    with closing(open_store(Settings(**storage))) as store:
        items = read_page(store, Filter(), 99).items
        for item in items:
            if item.name == "reduced.jpg":
                assert item.width is item.height is None and item.bytes == 77_242
            else:
                assert item.bytes and (item.width, item.height) in [(32, 32), (1300, 975)]
            for key, value in item.metadata.items():
                where = parse_where({key: {"$in": value if isinstance(value, list) else [value]}})
                assert item in read_page(store, Filter(where=where), 99).items
            if item.label:
                terms = next(ParsedQuery(item.label).iter_full_match_queries())
                assert item in read_page(store, Filter(terms=terms), 99).items
        if released == FORMAT_2:
            in_cafe = read_page(store, Filter(frozenset(["café"])), 99).items
            assert "cup.png" in [item.name for item in in_cafe]
            assert store.fetch_rows("SELECT count(*) FROM gallery_files WHERE label = 'café'") == [
                (1,)
            ]


@pytest.mark.parametrize("released", [FORMAT_1, FORMAT_2], ids=["format_1", "format_2"])
def test_only_an_unused_store_is_migrated_and_reading_changes_nothing(storage):
    def read_files():
        directory = storage.get("state_dir")
        return directory and {file: file.read_bytes() for file in directory.glob("gallery*")}

    settings, old, before = Settings(**storage), version(storage), read_files()
    with pytest.raises(ClipserveError, match="older format, and is untouched"):
        open_store(settings, upgrade="never")
    with closing(open_for_reading(settings)) as reader:
        assert (reader.schema_version, reader.get_default_model()) == (old, None)
        assert reader.get_counts().items
        with pytest.raises(ClipserveError, match="in use"):
            open_store(settings, upgrade="if unused")
    assert (version(storage), read_files()) == (old, before)

    def upgrade(_):
        open_store(settings, upgrade="if unused").close()

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(upgrade, range(2)))
    with closing(open_store(settings, upgrade="never")) as store:
        store.set_default_model("first"), store.set_default_model("second")
    with closing(open_for_reading(settings)) as reader:
        assert (reader.schema_version, reader.get_default_model()) == (FORMAT_VERSION, "second")
