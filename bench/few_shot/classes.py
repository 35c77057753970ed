"""Accuracy, calibration, `confident` and mislabel detection, for collections and tuned models."""

import shutil
import tempfile
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from safetensors import safe_open

from bench.few_shot.datasets import MAX_SHOTS
from model.artifact.loading import WEIGHTS_FILE, load_artifact
from model.runtime import Model, load_model
from model.scoring.labels import format_predictions
from model.utils.numerics import normalize_vectors
from service.cli import main as run_clipserve

TRIAL_COUNT = 5


def compute_mean(values):
    return float(np.mean(list(values)))


def compute_accuracy(results, tests):
    return compute_mean(
        prediction["label"] == label for prediction, (_, label) in zip(results, tests, strict=True)
    )


def compute_confident_fraction(results):
    return compute_mean(prediction["confident"] for prediction in results)


def list_files(pairs):
    return [file for file, _ in pairs]


def print_means(title, trials):
    print(
        title,
        *(f"{name} {compute_mean(trial[name] for trial in trials):.1%}" for name in trials[0]),
        sep="; ",
        flush=True,
    )


def measure_logistic_regression(client, examples, tests):
    """Return the accuracy of scikit-learn's LogisticRegression, with C cross-validated."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    labels = [label for _, label in examples]
    estimator = LogisticRegression(C=100, max_iter=1000)
    if len(set(labels)) < len(labels):
        estimator = GridSearchCV(
            estimator, {"C": np.logspace(0, 5, 6)}, scoring="neg_log_loss", cv=5
        )
    estimator.fit(client.embed(list_files(examples)), labels)
    predicted = estimator.predict(client.embed(list_files(tests)))
    return compute_accuracy([{"label": label} for label in predicted], tests)


def compute_calibration_error(results, tests):
    """Expected calibration error, over ten bins of equal width."""
    gaps = defaultdict(float)
    for prediction, (_, label) in zip(results, tests, strict=True):
        probability, is_correct = prediction["probability"], prediction["label"] == label
        gaps[min(9, int(10 * probability))] += probability - is_correct
    return sum(map(abs, gaps.values())) / len(tests)


def split_off_class(data, examples, tests, seed):
    """Return `examples` less one class, which depends on `seed`, and that class's test files."""
    removed_label = list(data.classes)[2 * seed % len(data.classes)]
    remaining_examples = [(file, label) for file, label in examples if label != removed_label]
    return remaining_examples, [file for file, label in tests if label == removed_label]


def measure_mislabel_recall(client, data, examples, seed):
    """Mislabel 10% of `examples`. Return their recall among that many top suspects."""
    rng, examples = np.random.default_rng(seed), list(examples)
    swapped = rng.choice(len(examples), len(examples) // 10, replace=False)
    for row in swapped:
        file, label = examples[row]
        examples[row] = file, str(rng.choice([other for other in data.classes if other != label]))
    name, ids = client.create_collection(examples)
    suspects = client.http.get(f"/collections/{name}/report").json()["suspects"]
    top_suspects = {suspect["item"]["id"] for suspect in suspects[: len(swapped)]}
    return compute_mean(ids[row] in top_suspects for row in swapped)


def measure_collections(client, title, data):
    files = sorted(
        {file for seed in range(TRIAL_COUNT) for file in list_files(data.sample_split(0, seed)[1])}
    )
    zero_shot = dict(zip(files, client.classify(files, labels=list(data.classes)), strict=True))
    for shots in (1, 5, MAX_SHOTS):
        trials = []
        for seed in range(TRIAL_COUNT):
            examples, tests = data.sample_split(shots, seed)
            name, _ = client.create_collection(examples)
            results = client.classify(list_files(tests), collection=name)
            metrics = {
                "zero-shot": compute_accuracy([zero_shot[file] for file, _ in tests], tests),
                "logistic regression": measure_logistic_regression(client, examples, tests),
                "collection": compute_accuracy(results, tests),
                "calibration error": compute_calibration_error(results, tests),
                "known confident": compute_confident_fraction(results),
                "unrelated confident": compute_confident_fraction(
                    client.classify(data.unrelated, collection=name)
                ),
            }
            if shots == MAX_SHOTS:
                remaining_examples, removed_files = split_off_class(data, examples, tests, seed)
                name, _ = client.create_collection(remaining_examples)
                metrics["unknown class confident"] = compute_confident_fraction(
                    client.classify(removed_files, collection=name)
                )
                metrics["mislabel recall"] = measure_mislabel_recall(client, data, examples, seed)
            trials.append(metrics)
        print_means(f"{title}, {shots} a class", trials)


def tune_model(client, source, base_model, examples):
    """Run `train --from`, and return a function from files to the tuned model's predictions.

    Its towers are the served ones, so its heads are applied to the served embeddings. That avoids
    an export and a pass over every photo in each trial.
    """
    with tempfile.TemporaryDirectory() as directory:
        data, output_directory = Path(directory, "data"), Path(directory, "model")
        for file, label in examples:
            (data / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, data / label)
        with redirect_stdout(log := StringIO()), redirect_stderr(log):
            exit_status = run_clipserve(
                ["train", "--from", source, "--data", str(data), "--out", str(output_directory)]
            )
        assert not exit_status, log.getvalue()
        with safe_open(output_directory / WEIGHTS_FILE, "numpy") as weights:
            images, texts = (
                weights.get_tensor(f"{side}_head.weight").T for side in ("image", "text")
            )
        model = Model(
            load_artifact(output_directory), SimpleNamespace(precision=base_model.engine.precision)
        )
    model.encode_prompts = lambda prompts: normalize_vectors(
        base_model.encode_prompts(prompts) @ texts
    )
    model.prompt_cache = None
    label_set = model.create_label_set()
    return lambda files: format_predictions(
        label_set.labels, label_set.score(normalize_vectors(client.embed(files) @ images))
    )


def measure_tuning(client, title, data, source):
    base_model, trials = load_model(source), []
    for seed in range(TRIAL_COUNT):
        examples, tests = data.sample_split(MAX_SHOTS, seed)
        classify = tune_model(client, source, base_model, examples)
        results = classify(list_files(tests))
        remaining_examples, removed_files = split_off_class(data, examples, tests, seed)
        trials.append(
            {
                "accuracy": compute_accuracy(results, tests),
                "known confident": compute_confident_fraction(results),
                "unrelated confident": compute_confident_fraction(classify(data.unrelated)),
                "unknown class confident": compute_confident_fraction(
                    tune_model(client, source, base_model, remaining_examples)(removed_files)
                ),
            }
        )
    print_means(f"{title}, tuned on {MAX_SHOTS} a class", trials)
