"""Trains `small` on several datasets, and measures `confident` on related and unrelated photos.

    python -m bench.novelty DATA

DATA is as for bench.few_shot, with digits/signs/ too. The unrelated photos are those of COCO. The
features in model/scoring/input_distribution.py were chosen on other data: the nine other grocery
classes, three other digit sets, and Flickr8k as the unrelated photos. ACCEPTED_FRACTION was
lowered from 0.96 after a run of this benchmark.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

from bench.few_shot.datasets import FASHION_ROOT, load_class_datasets, read_coco_tags
from model.images.decode import encode_thumbnail, open_image
from model.runtime import load_model
from model.training.presets import PRESETS
from service.cli import main as run_clipserve

GROCERY_CLASSES = ("Apple", "Banana", "Milk", "Orange", "Pepper", "Tomato")
MAX_IMAGES_PER_CLASS = 90
TEST_FRACTION = 1 / 3


def load_datasets(data, fashion_root, directory):
    """Return for each title the files of each class, and the unrelated files."""
    grocery, fashion, broad_classes = load_class_datasets(data, fashion_root, directory).values()
    signs = {path.name: sorted(path.iterdir()) for path in sorted(data.glob("digits/signs/*"))}
    coco = list(read_coco_tags(data))
    return {
        "grocery": ({label: grocery.classes[label] for label in GROCERY_CLASSES}, coco),
        "Fashion-MNIST": (fashion.classes, coco),
        "street signs": (signs, coco),
        "dog, child, vehicle": broad_classes,
    }


def train_on_split(classes, directory, epochs):
    """Train `small` into `directory`/model. Return the files that training did not read."""
    rng, test_files = np.random.default_rng(0), []
    for label, files in classes.items():
        files = [files[index] for index in rng.permutation(len(files))[:MAX_IMAGES_PER_CLASS]]
        test_count = round(TEST_FRACTION * len(files))
        test_files += files[:test_count]
        (directory / "data" / label).mkdir(parents=True)
        for file in files[test_count:]:
            shutil.copy(file, directory / "data" / label)
    options = ["--data", str(directory / "data"), "--out", str(directory / "model")]
    if run_clipserve(["train", "--preset", "small", "--epochs", str(epochs), *options]):
        raise SystemExit("Training failed.")
    return test_files


def measure_confident(model, files):
    def preprocess(data):
        return model.preprocess_image(open_image(data))

    pixels = [preprocess(file.read_bytes()) for file in files]
    thumbnail_pixels = [preprocess(encode_thumbnail(file.read_bytes())) for file in files]
    vectors, label_set = model.encode_images(pixels), model.create_label_set()
    variants = {"/classify": pixels, "check_fit": thumbnail_pixels, "without pixel statistics": []}
    return "; ".join(
        f"{name} {label_set.score(vectors, images).confident.mean():.1%}"
        for name, images in variants.items()
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--fashion", type=Path, default=FASHION_ROOT)
    parser.add_argument("--engine", nargs="+", default=["auto"])
    parser.add_argument("--epochs", type=int, default=PRESETS["small"].recipe.epochs)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        datasets = load_datasets(arguments.data, arguments.fashion, Path(directory))
        for title, (classes, unrelated) in datasets.items():
            related = train_on_split(classes, Path(directory, title), arguments.epochs)
            for engine in arguments.engine:
                model = load_model(Path(directory, title, "model"), engine=engine)
                for kind, files in {"related": related, "unrelated": unrelated}.items():
                    prefix = f"{title}, {model.engine.name}, {len(files)} {kind} confident:"
                    print(prefix, measure_confident(model, files), flush=True)


if __name__ == "__main__":
    main()
