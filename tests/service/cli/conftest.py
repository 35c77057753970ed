import pytest

from service.cli import main
from tests.service.cli.indexing import Library


@pytest.fixture
def gallery_server(get_shared_server, tiny_model):
    """One shared server per store type. `max_files` splits a directory into several batches."""
    return get_shared_server(model=tiny_model, max_files=4, open=True)


@pytest.fixture
def library(gallery_server, tmp_path):
    """An empty directory with a collection of its own."""
    return Library(gallery_server, tmp_path.resolve() / "photos", tmp_path.name)


@pytest.fixture
def run_command(capfd, embedded_servers):
    """Run a command, and return the `out` and `err` of it and of its embedded server."""

    def run_command(*arguments, status=0):
        capfd.readouterr()
        actual_status, output = main(list(map(str, arguments))), capfd.readouterr()
        assert actual_status == status, output.err
        assert [server for server in embedded_servers if server.poll() is None] == []
        return output

    return run_command
