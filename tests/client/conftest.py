import pytest

from clipserve import Client
from tests.service.serving import serve


@pytest.fixture(scope="package")
def server():
    """The shipped model, with limits so low that every batch method sends several requests."""
    limits = {"max_files": 3, "max_texts": 12, "max_k": 5, "max_file_bytes": 400_000}
    with serve(api_key="clé", **limits) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.url, "clé") as client:
        yield client
