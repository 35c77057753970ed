import csv
import json
from pathlib import Path

from tests.model.training.custom.datasets import run_clipserve, write_classes


def test_the_model_variable_selects_the_model(tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CLIPSERVE_MODEL", str(tiny_model))
    data = write_classes(tmp_path / "data", count=1)
    assert run_clipserve("eval", "--data", data, "--out", tmp_path / "out", "--json") == 0
    assert json.loads(capsys.readouterr().out)["model"]["name"] == "tiny"


def test_predictions_have_a_row_per_file(tiny_model, run_command, tmp_path):
    data = write_classes(tmp_path / "data", count=1)
    (data / "red/corrupt.png").write_text("not an image")
    run_command("eval", "--data", data, "--out", tmp_path / "out", "--model", tiny_model)
    rows = csv.DictReader((tmp_path / "out/predictions.csv").read_text().splitlines())
    rows = {Path(row["file"]).relative_to(data).as_posix(): row for row in rows}
    assert rows.keys() == {"red/0.png", "green/0.png", "blue/0.png", "red/corrupt.png"}
    assert rows["red/corrupt.png"]["error"]
    row = rows["blue/0.png"]
    assert (row["expected"], row["correct"]) == ("blue", str(row["predicted"] == "blue"))
