"""Compares a served pretrained model with plain transformers in fp32.

    python -m bench.pretrained TABLE [--model ID]

TABLE is a CSV of photos and captions, such as Flickr8k's.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

from model.data.listing import list_labelled_images
from tests.service.serving import serve

EDGE_CASE_TEXTS = [
    "T-shirt/top",
    "IT'S <b>BOLD</b>!",
    "naïve café",
    "七只猫 🙂",
    "?",
    "a long tale " * 99,
]
# Frequent caption words. An object that every caption names is clearly in the photo.
PRESENT_LABELS = ["dog", "man", "woman", "girl", "boy", "bicycle", "ball", "beach"]
ABSENT_LABELS = [
    "pizza",
    "giraffe",
    "laptop",
    "airplane",
    "sofa",
    "banana",
    "piano",
    "clock",
    "train",
]


def post_embed(client, **request):
    return np.array(client.post("/embed", **request).raise_for_status().json()["embeddings"])


@torch.no_grad()
def embed_with_transformers(name, photos, texts):
    model, processor = AutoModel.from_pretrained(name), AutoProcessor.from_pretrained(name)
    images = [Image.open(photo).convert("RGB") for photo in photos]
    output = model(
        **processor(
            text=texts, images=images, padding="max_length", truncation=True, return_tensors="pt"
        )
    )
    return output.image_embeds.numpy(), output.text_embeds.numpy()


def print_cosines(name, actual, expected):
    cosines = np.vecdot(actual, expected)
    print(f"| {name} | {len(cosines)} | {cosines.min():.5f} | {cosines.mean():.5f} |")


def measure_confident(client, references):
    def is_confident(path, labels):
        response = client.post(
            "/classify", content=Path(path).read_bytes(), params={"labels": labels}
        )
        return response.raise_for_status().json()["confident"]

    with_matching_label, without_matching_label = [], []
    for reference in references:
        path, captions = reference.file, reference.texts
        named_labels = [
            noun for noun in PRESENT_LABELS if all(noun in text.split() for text in captions)
        ]
        if named_labels:
            with_matching_label.append(is_confident(path, [named_labels[0], *ABSENT_LABELS]))
            without_matching_label.append(is_confident(path, ABSENT_LABELS))
    print(
        f"Confident, of {len(with_matching_label)} photos: "
        f"{np.mean(with_matching_label):.0%} when one label is named by "
        f"all its captions, {np.mean(without_matching_label):.0%} with only unrelated labels"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--model", default="google/siglip-base-patch16-224")
    parser.add_argument("--count", type=int, default=50)
    arguments = parser.parse_args()
    references = list_labelled_images(arguments.table).references
    photos = [reference.file for reference in references[: arguments.count]]
    texts = [reference.texts[0] for reference in references[: arguments.count]] + EDGE_CASE_TEXTS

    with serve(model=arguments.model) as server:
        client = server.client
        print(client.get("/model").json())
        images = np.vstack(
            [post_embed(client, content=Path(photo).read_bytes()) for photo in photos]
        )
        unbatched = np.vstack([post_embed(client, json={"text": [text]}) for text in texts])
        measure_confident(client, references)
    with serve(model=arguments.model) as server:  # a new process, which has no text cached
        pairs = ([text, f"{index} {EDGE_CASE_TEXTS[-1]}"] for index, text in enumerate(texts))
        batched = np.stack([post_embed(server.client, json={"text": pair})[0] for pair in pairs])
    expected_images, expected_texts = embed_with_transformers(arguments.model, photos, texts)
    print("| Cosine | Inputs | Lowest | Mean |\n|---|---|---|---|")
    print_cosines("Photos, to transformers", images, expected_images)
    print_cosines("Texts, to transformers", unbatched, expected_texts)
    print_cosines("A text alone, to itself in a batch with a long one", unbatched, batched)


if __name__ == "__main__":
    main()
