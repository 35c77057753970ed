import re
from pathlib import Path

from tests.service.serving import serve

ROOT = Path(__file__).parents[2]
CLIENT_DOCS = (ROOT / "docs/client.md").read_text("utf-8")
REMOTE, LOCAL = re.findall(r"```python\n(.*?)```", CLIENT_DOCS, re.DOTALL)


def test_the_example(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    with serve() as server:
        exec(REMOTE.replace("http://127.0.0.1:8000", server.url), names := {})
    label, hit = capsys.readouterr().out.splitlines()
    assert (label, hit.split()[:2]) == ("7", [names["item"].id, "7"])


def test_the_example_with_no_server(client, capsys):
    exec(LOCAL, {})
    assert capsys.readouterr().out == f"(2, {client.model().dim})\n"
