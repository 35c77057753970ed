from contextlib import ExitStack

import pytest

from tests.service.serving import serve


@pytest.fixture(params=["sqlite", "postgres"])
def store_type(request):
    return request.param


@pytest.fixture
def new_storage(store_type, request, tmp_path_factory):
    """A function that returns the settings of a new empty gallery, for each store type."""
    if store_type == "sqlite":
        return lambda: {"state_dir": tmp_path_factory.mktemp("state")}
    database = request.getfixturevalue("database")
    return lambda: {"database_url": database.create()}


@pytest.fixture(scope="session")
def shared_servers():
    """The running servers by store type and settings, and the stack that stops them."""
    with ExitStack() as exit_stack:
        yield {}, exit_stack


@pytest.fixture
def get_shared_server(shared_servers, store_type, new_storage):
    """A function that returns the server with the given settings, and starts it on first use.

    pytest would restart a parametrized session fixture whenever its parameter changes.
    """
    servers, exit_stack = shared_servers

    def get_shared_server(**settings):
        key = store_type, frozenset(settings.items())
        if key not in servers:
            servers[key] = exit_stack.enter_context(serve(**settings, **new_storage()))
        return servers[key]

    return get_shared_server


@pytest.fixture(scope="session")
def digits_server():
    """The shipped model with default settings. It is shared, so leave its gallery empty."""
    with serve() as server:
        yield server


@pytest.fixture(scope="session")
def limited_server():
    """A server with small limits."""
    with serve(
        max_file_bytes=50_000,
        max_body_bytes=100_000,
        max_bytes_in_flight=150_000,
        max_pixels=1_000_000,
        max_files=3,
        max_texts=4,
        max_text_chars=20,
        max_requests_in_flight=4,
    ) as server:
        yield server
