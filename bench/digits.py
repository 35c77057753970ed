"""Measures a digits model through HTTP.

    clipserve serve &
    python -m bench.digits DATA

DATA holds mnist/ (a torchvision root), digits/SET/DIGIT/NUMBER.*, flickr/images/, and
non-digits/{letters,symbols}/ and numbers/{cheques,meters}/ with a labels.csv each.
"""

import argparse
from io import BytesIO
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

from bench import digit_probes as probes
from bench.ocr import probes as number_probes
from bench.ocr import scenes
from model.data.mnist import load_mnist

PHOTO_CROP_SETS = ("signs", "meters")  # harder than the other sets, and reported separately
DIGIT_LOOKALIKES = {*"BDGILOQSZ", "slash", "z"}


def print_row(name, outcomes, note=""):
    print(f"| {name} | {np.mean(outcomes):.2%} | {len(outcomes):,} | {note} |", flush=True)


def classify(client, files, **params):
    """Return the label and the `confident` flag of each file, with one request per file."""
    responses = [client.post("/classify", content=file, params=params).json() for file in files]
    return np.array([response["label"] for response in responses]), np.array(
        [response["confident"] for response in responses]
    )


def search(client, query, k=5):
    params = {"k": k, "collection": "samples"}
    if isinstance(query, str):
        return client.get("/similar", params=params | {"text": query}).json()["results"]
    return client.post("/similar", content=query, params=params).json()["results"]


def measure_mnist(client, images, digits):
    files, true_labels = [probes.encode_image(image) for image in images], digits.astype(str)
    labels, confident = classify(client, files)
    print_row("MNIST test accuracy", labels == true_labels, f"{confident.mean():.2%} confident")
    actual = np.array([[result["label"] for result in search(client, file)] for file in files])
    print_row("MNIST precision@5 of /similar", (actual == true_labels[:, None]).mean(1))
    parity, confident = classify(client, files[:2000], labels=["even", "odd"])
    is_correct = (parity == "odd") == digits[:2000] % 2
    print_row("Odd or even", is_correct, f"{confident.mean():.2%} confident")
    false_accepts = [
        classify(client, [file], labels=["cat", *(str((digit + n) % 10) for n in (1, 3, 5))])[1][0]
        for file, digit in zip(files[:2000], digits, strict=False)
    ]
    print_row("Not confident when no label fits", ~np.array(false_accepts))


def measure_real_digits(client, directory):
    all_correct, all_confident = [], []
    for collection in sorted(path for path in directory.iterdir() if path.is_dir()):
        files = sorted(collection.glob("*/*"))
        labels, confident = classify(client, (file.read_bytes() for file in files))
        is_correct = labels == [file.parent.name for file in files]
        even = np.array([int(file.stem) % 2 == 0 for file in files])
        halves = f"even files {is_correct[even].mean():.2%}, odd {is_correct[~even].mean():.2%}"
        confidence_note = (
            f"{confident.mean():.2%} confident, {is_correct[confident].mean():.2%} of those correct"
        )
        print_row(collection.name, is_correct, f"{halves}; {confidence_note}")
        if collection.name not in PHOTO_CROP_SETS:
            all_correct += is_correct.tolist()
            all_confident += confident.tolist()
    print_row("Real digits confident (less MNIST, signs and meters)", all_confident)
    print_row("Accuracy when confident", np.array(all_correct)[all_confident])


def measure_non_digits(client, mnist, photos):
    kinds = probes.make_non_digits(mnist, 300) | {
        "photos": map(Path.read_bytes, photos.glob("*.jpg"))
    }
    rejected = {name: ~classify(client, files)[1] for name, files in kinds.items()}
    note = ", ".join(f"{name} {outcomes.mean():.1%}" for name, outcomes in rejected.items())
    print_row("Non-digits not confident", np.concatenate(list(rejected.values())), note)


def measure_letters(client, directory):
    for like_digits in (False, True):
        rejected = [
            ~classify(
                client,
                (f.read_bytes() for f, label in half if (label in DIGIT_LOOKALIKES) == like_digits),
            )[1]
            for name in ("letters", "symbols")
            for half in number_probes.split_halves(directory / name)
        ]
        note = "letters: even {:.1%}, odd {:.1%}; symbols: even {:.1%}, odd {:.1%}"
        name = f"Letters and symbols {'like' if like_digits else 'unlike'} a digit not confident"
        print_row(name, np.concatenate(rejected), note.format(*map(np.mean, rejected)))


def measure_altered_digits(client, images, digits, data):
    true_labels = digits[:1000].astype(str)
    rotated = (np.rot90(image, 1 + 2 * (n % 2)) for n, image in enumerate(images[:1000]))
    labels, confident = classify(client, map(probes.encode_image, rotated))
    print_row(
        "Sideways MNIST digits correct or not confident", (labels == true_labels) | ~confident
    )
    labels, _ = classify(client, number_probes.generate_colored_images(images[:1000]))
    print_row("MNIST digits in any two colours", labels == true_labels)
    pairs = number_probes.generate_handwritten_numbers(images, digits, 500, (2, 2))
    numbers = {"MNIST pairs": [probes.encode_image(255 - pixels) for pixels, _ in pairs]}
    for name in ("cheques", "meters"):
        numbers[name] = [
            f.read_bytes() for f, _ in number_probes.list_labelled_files(data / "numbers" / name)
        ]
    rejected = {name: ~classify(client, files)[1] for name, files in numbers.items()}
    note = ", ".join(f"{name} {outcomes.mean():.1%}" for name, outcomes in rejected.items())
    print_row(
        "Numbers of two or more digits not confident", np.concatenate([*rejected.values()]), note
    )


def measure_short_numbers(client, directory):
    rejected = {}
    for half, name in enumerate(("even", "odd")):
        glyphs, rng = scenes.load_digit_glyphs(directory, half), np.random.default_rng(half)
        crops = [scenes.generate_tight_crop(glyphs, rng, low=10)[0] for _ in range(400)]
        margins = [scenes.generate_margin_scene(glyphs, rng)[0] for _ in range(200)]
        for kind, files in (("tight crops", crops), ("margins", margins)):
            rejected[f"{kind}, {name} files"] = ~classify(client, files)[1]
    note = "; ".join(f"{name} {outcomes.mean():.1%}" for name, outcomes in rejected.items())
    print_row("Short handwritten numbers not confident", np.concatenate([*rejected.values()]), note)


def measure_search(client):
    samples = search(client, "a digit", k=1000)
    images = {
        item["id"]: np.asarray(Image.open(BytesIO(client.get(item["url"]).content)).convert("L"))
        for item in samples
    }
    measured = {name: probes.measure_attributes(image) for name, image in images.items()}
    phrasing_outcomes, attribute_outcomes = [], []
    for digit in range(10):
        digit_ids = [item["id"] for item in samples if item["label"] == str(digit)]
        for text in probes.make_phrasings(digit):
            phrasing_outcomes.append(
                all(result["id"] in digit_ids for result in search(client, text))
            )
        for template, sides in probes.ATTRIBUTE_QUERIES.items():
            matching_ids = set(digit_ids)
            for attribute, side in sides.items():
                median = np.median([measured[name][attribute] for name in digit_ids])
                matching_ids &= {
                    name for name in digit_ids if side * (measured[name][attribute] - median) > 0
                }
            attribute_outcomes.append(
                all(
                    response["id"] in matching_ids
                    for response in search(client, template.format(digit))
                )
            )
    print_row("Unseen phrasings with all five results correct", phrasing_outcomes)
    print_row("Attribute queries with all five results correct", attribute_outcomes)
    actual = [
        search(client, probes.enlarge_and_invert(p))[0]["id"] == name for name, p in images.items()
    ]
    print_row("Enlarged, inverted JPEG finds its original first", actual)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    arguments = parser.parse_args()
    images, digits = load_mnist(arguments.data / "mnist", train=False)
    print("| Measure | Result | Of | Detail |\n|---|---|---|---|")
    hooks = {"response": [httpx.Response.raise_for_status]}
    with httpx.Client(base_url=arguments.url, event_hooks=hooks) as client:
        measure_mnist(client, images, digits)
        measure_real_digits(client, arguments.data / "digits")
        measure_non_digits(client, images, arguments.data / "flickr" / "images")
        measure_letters(client, arguments.data / "non-digits")
        measure_altered_digits(client, images, digits, arguments.data)
        measure_short_numbers(client, arguments.data / "digits")
        measure_search(client)


if __name__ == "__main__":
    main()
