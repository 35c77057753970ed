import csv
import json
import os
from io import StringIO
from pathlib import Path

import pytest

from service.cli import main
from tests.tiny import make_random_png

SEVEN = Path(__file__).parents[3] / "examples/seven.jpg"


@pytest.fixture
def image(tmp_path):
    (tmp_path / "one.png").write_bytes(make_random_png(0))
    return tmp_path / "one.png"


def test_json_equals_the_api_response(digits_server, image, capsys):
    assert main(["classify", str(image), "--json", "--label", "odd", "--label", "even"]) == 0
    (result,) = json.loads(capsys.readouterr().out)
    response = digits_server.client.post(
        "/classify?labels=odd&labels=even", content=image.read_bytes()
    )
    assert (result["file"], result["label"]) == (str(image), response.json()["label"])
    assert result["probability"] == pytest.approx(response.json()["probability"], abs=1e-4)


def test_an_invalid_file_gets_an_error_row(image, tmp_path, capsys):
    (tmp_path / "no\ntes").write_text("words")
    assert main(["classify", str(tmp_path / "no\ntes"), str(tmp_path / "absent"), str(image)]) == 1
    text_row, absent_row, image_row = capsys.readouterr().out.splitlines()
    assert "error: The file is not an image" in text_row
    assert "error: No such file" in absent_row
    assert image_row.split()[1] in "0123456789"


def test_a_model_with_no_labels_requires_them(tiny_model, image, capsys):
    assert main(["classify", str(image), "--model", str(tiny_model), "--engine", "torch"]) == 1
    assert "has no labels of its own" in capsys.readouterr().err


def test_directories_are_read_in_order_across_batches(tmp_path, capsys):
    names = [f"{n:02}.jpg" for n in range(40)]
    for name in names:
        (tmp_path / name).write_bytes(b"words" if name == "17.jpg" else SEVEN.read_bytes())
    (tmp_path / "raw.dng").touch()
    assert main(["classify", str(tmp_path), "--json"]) == 1
    out, err = capsys.readouterr()
    assert [(Path(row["file"]).name, row.get("label")) for row in json.loads(out)] == [
        (name, None if name == "17.jpg" else "7") for name in names
    ]
    assert ".dng (1): raw.dng" in err


def test_csv_keeps_names_and_labels_as_text(tmp_path, monkeypatch, capsysbinary):
    monkeypatch.chdir(tmp_path)
    for name in ("=1+1.jpg", 'a,"b"\n.jpg', "caf\udce9.jpg"):
        Path(name).write_bytes(SEVEN.read_bytes())
    Path("@bad.png").touch()
    assert main(["classify", ".", "--csv", "--label=-seven"]) == 1
    rows = list(csv.DictReader(StringIO(os.fsdecode(capsysbinary.readouterr().out))))
    assert [(row["file"], row["label"], row["probability"]) for row in rows] == [
        ("'=1+1.jpg", "'-seven", "1.0"),
        ("'@bad.png", "", ""),
        ('a,"b"\n.jpg', "'-seven", "1.0"),
        ("caf\udce9.jpg", "'-seven", "1.0"),
    ]
    assert "empty" in rows[1]["error"]


def test_a_directory_with_no_images_is_an_error(tmp_path, capsys):
    assert main(["classify", str(tmp_path)]) == 1
    assert "no images" in capsys.readouterr().err
