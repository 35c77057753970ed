"""The F1 score of /tag, zero-shot and few-shot."""

import json
import uuid

import numpy as np

from bench.few_shot.classes import TRIAL_COUNT, print_means
from bench.few_shot.datasets import CAPTION_WORDS, read_caption_tags, read_coco_tags

EXAMPLE_COUNT = 100


def compute_f1(truth, predicted, tags):
    """Micro F1 over `tags`, where `truth` says whether each is present."""
    pairs = [
        (file_truth[tag], tag in predicted[file])
        for file, file_truth in truth.items()
        for tag in tags
        if tag in file_truth
    ]
    return 2 * sum(map(all, pairs)) / sum(map(sum, pairs))


def compute_caption_metrics(truth, predicted):
    f1_by_tag = {tag: compute_f1(truth, predicted, [tag]) for tag in CAPTION_WORDS}
    return {
        "micro F1": compute_f1(truth, predicted, CAPTION_WORDS),
        "macro F1": np.mean([*f1_by_tag.values()]),
    } | f1_by_tag


def measure_tags(client, data):
    coco = read_coco_tags(data)
    labels = sorted(set().union(*coco.values()))
    truth = {file: {tag: tag in file_truth for tag in labels} for file, file_truth in coco.items()}
    predicted = {file: client.list_present_tags(file, labels=labels) for file in coco}
    metrics = {
        "micro F1": compute_f1(truth, predicted, labels),
        "person": compute_f1(truth, predicted, ["person"]),
    }
    metrics["micro F1 without person"] = compute_f1(truth, predicted, set(labels) - {"person"})
    print_means("COCO, zero-shot", [metrics])

    labels, truth = list(CAPTION_WORDS), read_caption_tags(data / "flickr/test.csv")
    predicted = {file: client.list_present_tags(file, labels=labels) for file in truth}
    print_means("Flickr, zero-shot", [compute_caption_metrics(truth, predicted)])

    pool, trials = list(read_caption_tags(data / "flickr/train.csv").items()), []
    for seed in range(TRIAL_COUNT):
        name = uuid.uuid4().hex
        for row in np.random.default_rng([15, seed]).choice(
            len(pool), EXAMPLE_COUNT, replace=False
        ):
            file, file_truth = pool[row]
            metadata = json.dumps({"tags": [tag for tag, present in file_truth.items() if present]})
            client.post(
                "/gallery",
                content=file.read_bytes(),
                params={"collection": name, "metadata": metadata},
            )
        predicted = {
            file: client.list_present_tags(file, labels=labels, collection=name) for file in truth
        }
        trials.append(compute_caption_metrics(truth, predicted))
    print_means(f"Flickr, {EXAMPLE_COUNT} examples", trials)
