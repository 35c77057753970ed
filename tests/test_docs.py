"""The documentation's commands and requests work as it says."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

from model.runtime import load_model
from service.cli import main
from service.settings import Settings
from tests.model.pretrained.tiny import save_tiny_siglip
from tests.model.training.custom.datasets import write_classes
from tests.quick import skip_if_quick
from tests.service.serving import serve

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "weights/digits/README.md", *sorted(ROOT.glob("docs/*.md"))]
SEVEN = ROOT / "examples/seven.jpg"
SIGLIP = "google/siglip-base-patch16-224"
SKIPPED_COMMANDS = re.compile(
    r"clipserve serve|--watch|trash restore|mnist|clipserve train\s*(#|$)"
)


def run_curl_commands(page):
    commands = re.findall(r"^curl .*", (ROOT / page).read_text("utf-8"), re.MULTILINE)
    with serve() as server:
        local_commands = [
            re.sub(r"(http://)?(127.0.0.1|localhost):8000", server.url, command)
            for command in commands
        ]
        lines = [f"{command} --silent --fail --noproxy '*'" for command in local_commands]
        return [json.loads(subprocess.check_output(line, shell=True, cwd=ROOT)) for line in lines]


@pytest.fixture(scope="module")
def tiny_siglip(tmp_path_factory):
    skip_if_quick()
    directory = save_tiny_siglip(tmp_path_factory.mktemp("siglip") / "siglip")
    load_model(directory)  # converts and exports it here, where torch is already imported
    return directory


@pytest.fixture
def run_commands(tmp_path, tiny_siglip, embedded_servers, monkeypatch, capfd):
    """Runs a page's commands on generated files, with a tiny model and one epoch."""
    for seed, name in enumerate(["photos", "photos-test", "parts", "new", "test", "shards"]):
        write_classes(tmp_path / name, seed=seed)
    for name in ("forms", "receipts", "statements"):
        (tmp_path / name).mkdir()
        with Image.open(SEVEN) as image:
            image.save(tmp_path / name / "seven.pdf", resolution=200)
    for name in ("photo.jpg", "meter.jpg"):
        shutil.copy(SEVEN, tmp_path / name)
    monkeypatch.setenv("CLIPSERVE_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)

    def run(command):
        command = command.replace(SIGLIP, str(tiny_siglip))
        command = command.replace("clipserve train", "clipserve train --epochs 1")
        command, _, output_file = command.partition(" > ")
        monkeypatch.setattr(sys, "argv", shlex.split(command, comments=True))
        status, (out, err) = main(), capfd.readouterr()
        assert status == 0, f"{command}\n{err}"
        if output_file:
            Path(output_file).write_text(out, "utf-8")
        return out

    def run_page(page):
        commands = re.findall(r"^clipserve .*", (ROOT / page).read_text("utf-8"), re.MULTILINE)
        return [run(command) for command in commands if not SKIPPED_COMMANDS.search(command)]

    return run_page


def test_the_readmes_commands(run_commands, tmp_path):
    *_, search_output, _, classified, measured, _, _ = run_commands("README.md")
    assert (tmp_path / "mine-onnx/image.onnx").exists()
    assert pq.read_table(tmp_path / "vectors").column("embedding").null_count == 0
    assert pq.read_table(tmp_path / "vectors").num_rows == 30
    assert str(tmp_path / "photos") in search_output
    rows = [line.split()[:2] for line in classified.splitlines()]
    assert [Path(path).parent.name for path, _ in rows] == [label for _, label in rows] != []
    assert "100.0" in measured
    assert len(list((tmp_path / "parts-classifier").rglob("*.png"))) == 30
    (row,) = csv.DictReader((tmp_path / "numbers.csv").read_text("utf-8-sig").splitlines())
    assert row["text"] == "7"


def test_the_indexing_pages_commands(run_commands, tmp_path):
    _, by_text, by_image = run_commands("docs/indexing.md")
    assert str(tmp_path / "photos") in by_text
    assert ".png" not in by_image  # no photo has a date, so the filter excludes them all


def test_the_few_shot_pages_commands(run_commands, tmp_path):
    _, classified, _, report, _ = run_commands("docs/few-shot.md")
    rows = list(csv.reader(classified.splitlines()))[1:]
    assert len(rows) == 30
    assert all(Path(path).parent.name == label for path, label, *_ in rows)
    assert all(label in report for label in ("blue", "green", "red"))
    assert len(list((tmp_path / "parts-classifier").rglob("*.png"))) == 30


def test_the_reading_pages_commands(run_commands, tmp_path):
    run_commands("docs/reading.md")
    (row,) = csv.DictReader((tmp_path / "amounts.csv").read_text("utf-8-sig").splitlines())
    assert (row["text"], row["value"]) == ("7", "7")


def test_the_training_pages_commands(run_commands, tmp_path):
    run_commands("docs/training.md")
    assert json.loads((tmp_path / "models/shop/config.json").read_text())["name"] == "shop-v2"
    (predictions,) = tmp_path.rglob("predictions.csv")
    assert len(predictions.read_text().splitlines()) == 1 + 30


def test_the_api_pages_openai_example():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"), re.S)
    with serve() as server:
        exec(example.replace("http://127.0.0.1:8000", server.url), names := {})
        names["client"].close()
    assert len(names["response"].data[0].embedding) == 64


def test_the_duplicates_pages_request():
    (response,) = run_curl_commands("docs/duplicates.md")
    assert response["groups"] == []


def test_the_readmes_requests():
    classified, similar, embedded = run_curl_commands("README.md")
    assert (classified["label"], classified["confident"]) == ("7", True)
    assert [result["label"] for result in similar["results"]] == ["7"] * 5
    assert len(embedded["embeddings"][0]) == 64


def test_the_api_pages_requests():
    classified, image, texts = run_curl_commands("docs/api.md")
    assert classified["label"] == "odd"
    assert (len(image["embeddings"]), len(texts["embeddings"])) == (1, 2)


def test_the_gallery_pages_requests():
    added, by_image, by_text, by_name = run_curl_commands("docs/gallery.md")
    assert by_name["results"][0]["id"] == added["id"]
    assert [result["id"] for result in by_image["results"]] == [added["id"]]
    assert [result["label"] for result in by_text["results"]] == ["7"] * 5


def test_the_few_shot_pages_requests():
    _, classified, report, tagged = run_curl_commands("docs/few-shot.md")
    assert (classified["label"], classified["confident"]) == ("bolt", True)
    assert [row["label"] for row in report["labels"]] == ["bolt"]
    assert [tag["label"] for tag in tagged["tags"] if tag["present"]] == ["odd"]


def test_the_reading_pages_request():
    (reading,) = run_curl_commands("docs/reading.md")
    assert (reading["text"], reading["confident"]) == ("7", True)


@pytest.mark.parametrize("package", ["service", "model"])
def test_the_architecture_page_matches_the_tree(package):
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    table = page.partition(f"| In `{package}/`")[2].partition("\n\n")[0]
    named = re.findall(r"`([\w.]+)/?`", "".join(re.findall(r"^\|[^|]*", table, re.MULTILINE)))
    assert sorted(named) == sorted(path.name for path in (ROOT / package).glob("[a-z]*"))


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
