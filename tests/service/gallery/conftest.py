import shutil
from contextlib import ExitStack, closing

import numpy as np
import pytest

from model.artifact.loading import SAMPLES_FILE
from model.artifact.samples import Sample, serialize_samples
from model.images.decode import encode_thumbnail
from service.gallery.stores import factory
from service.gallery.vector_index.replica import IndexReplica
from service.settings import Settings
from tests.service.gallery.api_helpers import clear_gallery
from tests.tiny import make_random_png


@pytest.fixture(scope="session")
def model_with_samples(tiny_model, tmp_path_factory):
    directory = shutil.copytree(tiny_model, tmp_path_factory.mktemp("model") / "sampled")
    vectors = np.eye(16, dtype=np.float32)
    samples = [
        Sample(f"s{n}", "ab"[n % 2], encode_thumbnail(make_random_png(n)), vectors[n])
        for n in range(8)
    ]
    (directory / SAMPLES_FILE).write_bytes(serialize_samples(samples))
    return directory


@pytest.fixture
def server(get_shared_server, model_with_samples):
    """Two workers with an empty gallery, for each store type."""
    server = get_shared_server(model=model_with_samples, workers=2)
    yield server
    clear_gallery(server)
    # Otherwise `index` would skip a later test's file as one that a user deleted.
    with (
        closing(factory.open_store(Settings(**server.storage))) as store,
        store.begin_write() as db,
    ):
        db.execute("DELETE FROM gallery_files")
        db.execute("DELETE FROM gallery_folders")


@pytest.fixture
def served_storage(server):
    """The settings that open the store of `server`."""
    return server.storage


@pytest.fixture
def store(served_storage):
    """The store of `server`."""
    with closing(factory.open_store(Settings(**served_storage))) as store:
        yield store


@pytest.fixture
def open_store(new_storage):
    """A function that opens the test's gallery for a model, and returns (store, search)."""
    settings = Settings(**new_storage())

    def open_store(fingerprint, dim=2):
        store = exit_stack.enter_context(closing(factory.open_store(settings, fingerprint, dim)))
        if settings.database_url:
            return store, store.search
        replica = exit_stack.enter_context(closing(IndexReplica(store)))
        return store, lambda query: replica.search([query])[0]

    with ExitStack() as exit_stack:
        yield open_store
