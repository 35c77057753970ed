import json

import numpy as np
import pytest
from PIL import Image

from model.artifact.config import Calibration
from model.evaluation import retrieval
from model.evaluation.embedding import EmbeddedDataset
from model.evaluation.metrics import Evaluation
from model.scoring.labels import LabelSet
from tests.model.training.custom.datasets import run_clipserve, write_classes
from tests.tiny import save_tiny_model


def evaluate_similarities(similarities, true_indices, has_classes) -> Evaluation:
    images = np.array(similarities, np.float32)
    count = images.shape[1]
    names = list(map(str, range(count)))
    texts = [tuple(map(str, indices)) for indices in true_indices]
    paths = [f"{row}.png" for row in range(len(images))]
    data = EmbeddedDataset(images, paths, texts, has_classes, read_image=None)
    label_set = LabelSet(names, np.eye(count, dtype=np.float32), Calibration(min_similarity=0.75))
    return Evaluation.from_label_set(data, label_set)


def test_metrics_of_a_worked_example():
    similarities = [[0.9, 0.1, 0], [0.6, 0.3, 0], [0.2, 0.8, 0], [0.1, 0.7, 0]]
    evaluation = evaluate_similarities(similarities, [[0], [0], [0], [1]], has_classes=True)
    assert evaluation.compute_confusion_matrix().tolist() == [[2, 1, 0], [0, 1, 0], [0, 0, 0]]
    metrics = evaluation.compute_metrics()
    assert (metrics["accuracy"], metrics["confident"]) == (0.75, 0.5)
    assert metrics["accuracy_when_confident"] == 0.5
    assert metrics["confident_without_own_class"] == 0.25  # the third image, as class 1
    assert metrics["image_to_text"] == {"recall@1": 0.75, "recall@5": 1}
    assert metrics["text_to_image"] == {"recall@1": 0.5, "recall@5": 1}  # class 2 has no image
    assert metrics["classes"] == [
        {"label": "0", "images": 3, "precision": 1, "recall": 2 / 3, "f1": 0.8},
        {"label": "1", "images": 1, "precision": 0.5, "recall": 1, "f1": 2 / 3},
        {"label": "2", "images": 0, "precision": None, "recall": None, "f1": None},
    ]
    assert list(evaluation.iter_predictions())[1:3] == [
        ("1.png", "0", "0", pytest.approx(0.6), True, False, None),
        ("2.png", "0", "1", pytest.approx(0.8), False, True, None),
    ]


@pytest.mark.parametrize("k", [1, 5])
def test_recall_in_blocks_equals_a_full_sort(k, monkeypatch):
    monkeypatch.setattr(retrieval, "MAX_BLOCK_SCORES", 500)
    matches = np.arange(40)[:, None] == np.arange(120) // 3
    similarities = np.random.default_rng(0).normal(size=matches.shape) + 1.5 * matches
    evaluation = evaluate_similarities(
        similarities, [np.flatnonzero(row).tolist() for row in matches], False
    )

    def compute_expected(values, is_correct):
        return np.take_along_axis(is_correct, np.argsort(-values)[:, :k], 1).any(1).mean()

    assert evaluation.image_to_text.compute_recall(k) == compute_expected(similarities, matches)
    assert evaluation.text_to_image.compute_recall(k) == compute_expected(similarities.T, matches.T)


def test_classes_give_a_table_json_and_three_plots(tmp_path, capsys):
    model = save_tiny_model(tmp_path / "model", labels=("red", "green", "blue", "grey"))
    data, output_directory = write_classes(tmp_path / "set", count=2), tmp_path / "eval"
    (data / "red/broken.png").touch()
    assert run_clipserve("eval", "--data", data, "--model", model, "--out", output_directory) == 0
    metrics = json.loads((output_directory / "report.json").read_text())
    assert (metrics["images"], metrics["skipped"]) == (6, 1)
    assert [(row["label"], row["images"]) for row in metrics["classes"]][2:] == [
        ("blue", 2),
        ("grey", 0),
    ]
    assert f"accuracy   {metrics['accuracy']:.2%}" in capsys.readouterr().out
    for name in ("confusion", "mistakes", "queries"):
        with Image.open(output_directory / f"{name}.png") as image:
            assert len(image.getcolors(2**24)) > 50


def test_any_caption_can_be_plotted_and_a_stale_matrix_is_removed(tiny_model, tmp_path, capsys):
    data = write_classes(tmp_path / "set", count=1)
    captions = {"red": r"$5 or $\nosuch{", "green": "七 🙂", "blue": "x" * 5000}
    rows = [f"{colour}/0.png,{caption}" for colour, caption in captions.items()]
    (data / "t.csv").write_text("\n".join(["image,caption", *rows]), "utf-8")
    (tmp_path / "confusion.png").touch()
    options = ("--model", tiny_model, "--out", tmp_path, "--json")
    assert run_clipserve("eval", "--data", data / "t.csv", *options) == 0
    assert json.loads(capsys.readouterr().out)["texts"] == 3
    assert (tmp_path / "queries.png").exists() and not (tmp_path / "confusion.png").exists()
