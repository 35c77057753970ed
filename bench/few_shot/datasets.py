"""The datasets: class directories, Fashion-MNIST, and classes and tags from Flickr8k's captions."""

import csv
import gzip
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from PIL import Image

FASHION = "T-shirt,trouser,pullover,dress,coat,sandal,shirt,sneaker,bag,ankle boot".split(",")  # noqa: SIM905
FASHION_ROOT = "/usr/share/datasets/fashion-mnist"  # of the Debian package dataset-fashion-mnist
FASHION_PER_CLASS = 60
MAX_SHOTS, MAX_TESTS_PER_CLASS = 20, 40
CHILDREN = "child children boy boys girl girls kid kids toddler baby"
CAPTION_WORDS = {
    "person": f"{CHILDREN} man men woman women people person lady ladies guy guys couple crowd "
    "climber player players rider surfer skier biker skateboarder snowboarder hiker someone adults "
    "teenager family",
    "dog": "dog dogs puppy puppies",
    "child": CHILDREN,
    "water": "water lake ocean river pool stream sea wave waves surf creek pond",
    "grass": "grass grassy lawn field",
    "snow": "snow snowy",
    "ball": "ball balls",
    "beach": "beach shore",
    "bicycle": "bike bicycle bikes bicycles biker cyclist bicyclist",
}
VEHICLES = "bike bicycle car cars truck bus boat boats kayak canoe motorcycle motorbike train"
COCO_RELATED = set("person dog bicycle car truck bus boat motorcycle train airplane".split())  # noqa: SIM905


class ClassDataset(NamedTuple):
    classes: dict  # label: files
    unrelated: list

    def sample_split(self, shots, seed):
        """Return examples and test photos as (file, label). The tests do not depend on `shots`."""
        rng, examples, tests = np.random.default_rng([15, seed]), [], []
        for label, files in self.classes.items():
            order = [(files[index], label) for index in rng.permutation(len(files))]
            examples += order[:shots]
            tests += order[MAX_SHOTS : MAX_SHOTS + MAX_TESTS_PER_CLASS]
        return examples, tests


def load_class_datasets(data, fashion_root, temporary_directory):
    flickr = list(read_captions(data / "flickr/test.csv"))
    grocery = {
        directory.name: sorted(directory.iterdir())
        for directory in sorted((data / "grocery").iterdir())
    }
    unrelated = [file for file, tags in read_coco_tags(data).items() if not tags & COCO_RELATED]
    return {
        "grocery": ClassDataset(grocery, flickr),
        "Fashion-MNIST": ClassDataset(write_fashion(fashion_root, temporary_directory), flickr),
        "dog, child, vehicle": ClassDataset(read_broad_classes(data), unrelated),
    }


def write_fashion(root, directory):
    def read(name, header):
        return np.frombuffer(gzip.decompress((root / name).read_bytes()), np.uint8, offset=header)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    classes_by_row, classes = read("t10k-labels-idx1-ubyte.gz", 8), defaultdict(list)
    for class_index, label in enumerate(FASHION):
        for row in np.flatnonzero(classes_by_row == class_index)[:FASHION_PER_CLASS]:
            classes[label].append(directory / f"{row}.png")
            Image.fromarray(images[row]).save(classes[label][-1])
    return classes


def read_captions(table):
    """Return for each photo the set of words in each of its captions."""
    captions = defaultdict(list)
    for row in csv.DictReader(table.read_text("utf-8").splitlines()):
        captions[table.parent / row["image"]].append(
            set(re.findall("[a-z]+", row["caption"].lower()))
        )
    return captions


def read_caption_tags(table, words=CAPTION_WORDS):
    """A tag is true if at least three captions name it, false if none does, and else omitted."""
    tags = {}
    for file, captions in read_captions(table).items():
        counts = {
            tag: sum(not caption.isdisjoint(tag_words.split()) for caption in captions)
            for tag, tag_words in words.items()
        }
        tags[file] = {tag: count >= 3 for tag, count in counts.items() if count not in (1, 2)}
    return tags


def read_broad_classes(data):
    words = {"dog": CAPTION_WORDS["dog"], "child": CHILDREN, "vehicle": VEHICLES}
    classes = defaultdict(list)
    for table in ("train.csv", "test.csv"):
        for file, tags in read_caption_tags(data / "flickr" / table, words).items():
            if len(tags) == len(words) and sum(tags.values()) == 1:
                classes[max(tags, key=tags.get)].append(file)
    return classes


def read_coco_tags(data):
    rows = csv.DictReader((data / "tags/labels.csv").read_text("utf-8").splitlines())
    return {data / "tags" / row["file"]: set(filter(None, row["label"].split("|"))) for row in rows}
