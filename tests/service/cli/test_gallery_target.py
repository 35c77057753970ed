"""Every gallery command, against every way to name a gallery."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

from clipserve import Client
from tests.service.serving import serve
from tests.tiny import make_random_png

GALLERY_NAMES = ("alpha", "beta", "gamma")


@dataclass
class ServedGallery:
    """A gallery whose item names and labels begin with `name`, and a service that serves it."""

    name: str
    client: Client
    state_dir: Path | None = None
    database_url: str | None = None

    def get_snapshot(self):
        return list(self.client.items()), list(self.client.trash())


@contextmanager
def serve_gallery(name, model, **storage):
    with serve(model=model, **storage) as server, Client(server.url) as client:
        seeds = [0, 0, 1, 2]
        client.add_many(
            map(make_random_png, seeds),
            labels=[f"{name}-{seed % 2}" for seed in seeds],
            names=[f"{name}.png"] * len(seeds),
            collection="parts",
        )
        yield ServedGallery(name, client, **storage)


@pytest.fixture(scope="module")
def alpha(tiny_model, tmp_path_factory):
    """The gallery of the service at the default address."""
    with serve_gallery("alpha", tiny_model, state_dir=tmp_path_factory.mktemp("state")) as gallery:
        yield gallery


@pytest.fixture(scope="module")
def beta(tiny_model, tmp_path_factory):
    """The gallery in the default state directory, if XDG_DATA_HOME is its parent."""
    state_dir = tmp_path_factory.mktemp("data") / "clipserve"
    with serve_gallery("beta", tiny_model, state_dir=state_dir) as gallery:
        yield gallery


@pytest.fixture(scope="module")
def gamma(tiny_model, database):
    with serve_gallery("gamma", tiny_model, database_url=database.create()) as gallery:
        yield gallery


@pytest.fixture(autouse=True)
def default_service(alpha, beta, monkeypatch):
    monkeypatch.delenv("CLIPSERVE_STATE_DIR")
    monkeypatch.setenv("CLIPSERVE_PORT", str(urlsplit(alpha.client.http.url).port))
    monkeypatch.setenv("XDG_DATA_HOME", str(beta.state_dir.parent))


# (expected gallery, flags, variables, whether its running service is used)
NAMINGS = {
    "nothing": ("alpha", [], {}, True),
    "nothing, with no service": ("beta", [], {"PORT": "0"}, False),
    "--state-dir": ("beta", ["--state-dir={state_dir}"], {"STATE_DIR": "/absent"}, False),
    "STATE_DIR": ("beta", [], {"STATE_DIR": "{state_dir}"}, False),
    "STATE_DIR of the service": ("alpha", [], {"STATE_DIR": "{state_dir}/../{basename}"}, True),
    "DATABASE_URL": ("gamma", [], {"DATABASE_URL": "{database_url}"}, False),
    "DATABASE_URL of the service": (
        "gamma",
        [],
        {"DATABASE_URL": "{database_url}", "PORT": "{port}"},
        True,
    ),
    "--url": ("beta", ["--url={url}"], {"DATABASE_URL": "postgresql:///absent"}, True),
    "--url with PostgreSQL": ("gamma", ["--url={url}"], {"STATE_DIR": "/absent"}, True),
}
READING_COMMANDS = {
    "search": "search red --collection parts",
    "duplicates": "duplicates --collection parts",
    "trash": "trash",
    "classify": "classify images --collection parts",
    "eval": "eval --data images --collection parts",
    "report": "report --collection parts",
    "export": "export out --collection parts",
}
CHANGING_COMMANDS = {
    "index": "index images",
    "import": "import images",
    "restore": "trash restore --all",
    "empty": "trash empty --all",
}


def write_inputs(directory, label):
    """Write a class directory that is also an export, with an id that no gallery has."""
    (directory / label).mkdir(parents=True)
    (directory / label / "new.png").write_bytes(make_random_png(9))
    line = {"id": uuid4().hex, "image": f"{label}/new.png"}
    (directory / "items.jsonl").write_text(json.dumps(line))


@pytest.mark.parametrize("command", READING_COMMANDS | CHANGING_COMMANDS)
@pytest.mark.parametrize("naming", NAMINGS)
def test_a_command_uses_only_the_named_gallery(
    naming, command, alpha, beta, run_command, request, tmp_path, monkeypatch
):
    name, flags, variables, uses_service = NAMINGS[naming]
    expected = request.getfixturevalue(name)
    url = expected.client.http.url
    values = vars(expected) | {"url": url, "port": urlsplit(url).port}
    values["basename"] = expected.state_dir and expected.state_dir.name
    for variable, value in variables.items():
        monkeypatch.setenv(f"CLIPSERVE_{variable}", value.format(**values))
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path / "images", f"{name}-0")
    galleries = {gallery.name: gallery for gallery in (alpha, beta, expected)}
    for gallery in galleries.values():
        gallery.client.delete(
            gallery.client.add(make_random_png(3), name=gallery.name).id, trash=True
        )
    snapshots = {name: gallery.get_snapshot() for name, gallery in galleries.items()}

    arguments = (READING_COMMANDS | CHANGING_COMMANDS)[command].split()
    out, err = run_command(*arguments, *(flag.format(**values) for flag in flags))

    changed = [
        name for name, gallery in galleries.items() if gallery.get_snapshot() != snapshots[name]
    ]
    if command in CHANGING_COMMANDS:
        assert changed == [name]
        assert str(expected.state_dir or "PostgreSQL") in out + err or url in out
    else:
        output = Path("out/items.jsonl").read_text() if command == "export" else out
        assert changed == []
        assert [name for name in GALLERY_NAMES if name in output] == [name]
    if command not in ("export", "import"):  # these open the store and start no server
        assert ("Using the gallery" not in err) == uses_service


def test_the_model_variable_is_checked_like_the_flag(alpha, run_command, monkeypatch):
    error = run_command("trash", "empty", "--all", "--model", "digits", status=1).err
    assert "not digits" in error
    monkeypatch.setenv("CLIPSERVE_MODEL", "digits")
    assert run_command("trash", "empty", "--all", status=1).err == error


def test_another_program_at_the_default_address_is_ignored(run_command, tmp_path, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setenv("CLIPSERVE_PORT", str(server.server_port))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            run_command("export", tmp_path / "out")
        finally:
            server.shutdown()
    assert "beta" in (tmp_path / "out/items.jsonl").read_text()
