"""`classify`, `eval` and `report` with --collection."""

import json
import re
import shutil
from pathlib import Path
from statistics import mean

import pytest

from clipserve import Client
from service.cli import main
from tests.model.training.custom.datasets import COLOURS, write_classes


@pytest.fixture(scope="module")
def workspace(tiny_model, tmp_path_factory):
    """A directory with `examples`, a `test` set, and the indexed gallery in `state`."""
    directory = tmp_path_factory.mktemp("workspace")
    write_classes(directory / "examples", count=5)
    write_classes(directory / "test", count=3, seed=1)
    options = ["--collection", "c", "--state-dir", directory / "state", "--model", tiny_model]
    assert main(["index", str(directory / "examples"), *map(str, options)]) == 0
    return directory


@pytest.fixture
def run_on_collection(workspace, run_command):
    def run_on_collection(*arguments, state=workspace / "state", collection="c", status=0):
        options = ["--collection", collection, "--state-dir", state]
        out, err = run_command(*arguments, *options, status=status)
        return err if status else out

    return run_on_collection


@pytest.fixture
def run_with_other_model(workspace, run_on_collection, other_tiny_model, tmp_path):
    """Runs a command with --json on a copy of the gallery, in which every example is pending."""
    state = shutil.copytree(workspace / "state", tmp_path / "state")
    options = ("--model", other_tiny_model, "--json")
    return lambda *arguments: run_on_collection(*arguments, *options, state=state)


def test_classify_equals_the_api(workspace, run_on_collection):
    results = json.loads(run_on_collection("classify", workspace / "test", "--json"))
    assert [result["label"] for result in results] == sorted([*COLOURS] * 3)
    with Client.local(state_dir=workspace / "state") as client:
        predictions = client.classify_many([result["file"] for result in results], collection="c")
    assert [result["fit"] for result in results] == pytest.approx(
        [prediction.fit for prediction in predictions], abs=0.02
    )
    csv_lines = run_on_collection(
        "classify", workspace / "test/red", "--label", "blue", "--csv"
    ).splitlines()
    assert (csv_lines[0], csv_lines[1].split(",")[1]) == (
        "file,label,probability,confident,fit,error",
        '"blue"',
    )
    assert 'Did you mean "c"?' in run_on_collection(
        "classify", workspace / "test", collection="C", status=1
    )


def test_an_exported_collection_gives_the_same_predictions(
    workspace, run_on_collection, run_command, tiny_model, tmp_path
):
    classify, state = ("classify", workspace / "test", "--json"), tmp_path / "state"
    run_on_collection("export", tmp_path / "export")
    output = run_command("import", tmp_path / "export", "--state-dir", state).out
    model_directory = re.search(r"Copy the model's directory to (.*?), or", output)[1]
    error = run_on_collection(*classify, state=state, status=1)
    assert f"no directory {model_directory}," in error
    assert "Copy the model's directory there" in error
    shutil.copytree(tiny_model, model_directory)
    before = json.loads(run_on_collection(*classify))
    after = json.loads(run_on_collection(*classify, state=state))
    for key in "label", "probability", "fit":
        assert [result[key] for result in after] == pytest.approx(
            [result[key] for result in before]
        )


def test_another_model_embeds_the_examples_first(run_with_other_model, workspace):
    (result,) = json.loads(run_with_other_model("classify", workspace / "test/red/0.png"))
    assert [result["label"], len(result["scores"])] == ["red", 3]


def test_eval_excludes_examples_and_counts_an_unknown_class_as_incorrect(
    workspace, run_on_collection, tmp_path
):
    data, out = shutil.copytree(workspace / "test", tmp_path / "test"), tmp_path / "out"
    shutil.copy(workspace / "examples/blue/0.png", data / "blue/seen.png")
    write_classes(data, count=3, colours={"grey": (128, 128, 128)})
    assert "examples of the collection: 1 more" in run_on_collection(
        "eval", "--data", data, "--out", out
    )
    metrics = json.loads((out / "report.json").read_text())
    assert (metrics["images"], metrics["also_examples"], metrics["accuracy"]) == (12, 1, 0.75)
    assert metrics["image_to_text"]["recall@1"] == 0.75
    recalls = {row["label"]: row["recall"] for row in metrics["classes"]}
    assert recalls == {"blue": 1, "green": 1, "red": 1, "grey": 0}
    assert {file.stem for file in out.glob("*.png")} == {"confusion", "mistakes", "queries"}
    assert "Every image is" in run_on_collection(
        "eval", "--data", workspace / "examples", "--out", out, status=1
    )


def test_eval_fits_the_same_classifier_as_classify(run_with_other_model, workspace, tmp_path):
    output = run_with_other_model("eval", "--data", workspace / "test", "--out", tmp_path / "out")
    results = json.loads(run_with_other_model("classify", workspace / "test"))
    is_correct = [result["label"] == Path(result["file"]).parent.name for result in results]
    metrics = json.loads(output)
    assert metrics["accuracy"] == pytest.approx(mean(is_correct))
    assert metrics["confident"] == pytest.approx(mean(result["confident"] for result in results))


def test_report_lists_a_mislabelled_example(library, run_command):
    write_classes(library.root, count=6)
    library.move("red/0.png", "blue/wrong.png")
    library.index()
    command = ("report", "--collection", library.collection, "--url", library.server.url)
    expected = library.server.client.get(f"/collections/{library.collection}/report").json()
    report = json.loads(run_command(*command, "--json").out)
    assert (report["accuracy"], report["labels"]) == (expected["accuracy"], expected["labels"])
    wrong_path = str(library.root / "blue/wrong.png")
    assert report["suspects"][0]["item"]["path"] == wrong_path
    summary, labels, suspects, _ = run_command(*command).out.split("\n\n")
    assert summary == f"18 examples of 3 labels. Leave-one-out accuracy: {expected['accuracy']:.1%}"
    assert ["blue", "7", "85.7%", "red"] in map(str.split, labels.splitlines())
    label, suggested, _, path = suspects.splitlines()[2].split()
    assert (label, suggested, path) == ("blue", "red", wrong_path)
