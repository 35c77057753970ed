"""How one outlier among a collection's examples changes `confident`."""

import hashlib
from collections import defaultdict

import numpy as np

from bench.few_shot.classes import print_means
from bench.few_shot.datasets import MAX_SHOTS
from model.images.decode import open_image
from model.utils.cache import get_cache_directory
from service.few_shot.classifier import fit_classifier
from service.gallery.domain.items import Item

TRIAL_COUNT = 40
IMAGES_PER_CLASS, UNRELATED_COUNT = 30, 60
MAX_KNOWN_CLASSES = 6


def embed_with_cache(model, files):
    """Store each embedding on disk, so that a later run embeds nothing."""
    directory, vectors = get_cache_directory("bench", model.fingerprint), []
    for file in files:
        data = file.read_bytes()
        path = directory / f"{hashlib.sha256(data).hexdigest()}.npy"
        if not path.exists():
            np.save(path, model.encode_images([model.preprocess_image(open_image(data))])[0])
        vectors.append(np.load(path))
    return np.array(vectors)


def measure_outliers(model, title, dataset):
    """Each trial takes examples from half of the classes, and tests on the others' images too."""
    vectors = {
        label: embed_with_cache(model, files[:IMAGES_PER_CLASS])
        for label, files in dataset.classes.items()
    }
    unrelated = embed_with_cache(model, dataset.unrelated[:UNRELATED_COUNT])
    for shots in (5, MAX_SHOTS):
        trials = defaultdict(list)
        for seed in range(TRIAL_COUNT):
            rng = np.random.default_rng([15, seed])
            for variant, metrics in run_trial(model, vectors, unrelated, shots, rng):
                trials[variant].append(metrics)
        for variant, results in trials.items():
            print_means(f"{title}, {shots} a class, {variant}", results)


def run_trial(model, vectors, unrelated, shots, rng):
    """Yield the confident fractions with no outlier, and with each of two kinds of outlier."""
    labels = rng.permutation(list(vectors)).tolist()
    known_count = min((len(labels) + 1) // 2, MAX_KNOWN_CLASSES)
    known, unknown = labels[:known_count], labels[known_count:]
    vectors = {label: rng.permutation(rows) for label, rows in vectors.items()}
    unrelated = rng.permutation(unrelated)
    examples = [(label, vector) for label in known for vector in vectors[label][:shots]]
    tests = {
        "known classes": np.concatenate([vectors[label][MAX_SHOTS:] for label in known]),
        "unknown classes": np.concatenate([vectors[label][MAX_SHOTS:] for label in unknown]),
        "unrelated": unrelated[1:],
    }
    for variant, outliers in {
        "no outlier": [],
        "unrelated outlier": [(known[0], unrelated[0])],
        "outlier of an unknown class": [(known[0], vectors[unknown[0]][0])],
    }.items():
        example_labels, example_vectors = zip(*examples, *outliers, strict=True)
        items = [Item(str(index), label, "bench") for index, label in enumerate(example_labels)]
        classifier = fit_classifier(model, items, np.array(example_vectors), None)
        yield variant, {name: classifier.score(x).confident.mean() for name, x in tests.items()}
