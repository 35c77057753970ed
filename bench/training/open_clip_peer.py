"""open_clip's trainer on the small preset's image tower and a text tower of its size.

time_to_accuracy.py runs it in open_clip's environment, with the arguments
`train DATA OUT [OPTION...]` or `score DATA OUT`.
"""

import json
import sys
from pathlib import Path

import open_clip
import torch
from PIL import Image

from model.network.towers import ResidualNetwork
from model.training.presets import PRESETS

SMALL = PRESETS["small"].model
SIZE = SMALL.preprocessing.size


def build_image_tower(dim, *_):
    """open_clip's ResNets reduce so small an image to one cell, which would lower its accuracy."""
    tower = ResidualNetwork(SMALL.architecture.image, SIZE, 3, dim)
    tower.image_size = (SIZE, SIZE)
    return tower.to(memory_format=torch.channels_last)


def register_model(output_directory):
    text = SMALL.architecture.text.model_dump() | {"vocab_size": 49408, "context_length": 6}
    config = {"embed_dim": SMALL.dim, "vision_cfg": {"image_size": SIZE}, "text_cfg": text}
    output_directory.mkdir(exist_ok=True)
    (output_directory / "like-small.json").write_text(json.dumps(config))
    open_clip.add_model_config(output_directory / "like-small.json")
    open_clip.model._build_vision_tower = build_image_tower


def train(data, output_directory, *options):
    from open_clip_train.main import main

    rows = [f"{file}\t{file.parent.name}" for file in sorted(data.glob("*/*.png"))]
    (output_directory / "train.tsv").write_text("\n".join(["filepath\ttitle", *rows]))
    fixed_options = (
        "--model like-small --name run --device cpu --dataset-type csv --save-frequency 0"
    )
    main(
        [
            *fixed_options.split(),
            "--train-data",
            str(output_directory / "train.tsv"),
            "--logs",
            str(output_directory),
            *options,
        ]
    )


@torch.no_grad()
def score(data, output_directory):
    (checkpoint,) = output_directory.glob("run/checkpoints/*.pt")
    model, _, transform = open_clip.create_model_and_transforms("like-small", str(checkpoint))
    files = sorted(data.glob("*/*.png"))
    classes = sorted({file.parent.name for file in files})
    images = model.eval().encode_image(torch.stack([transform(Image.open(f)) for f in files]), True)
    texts = model.encode_text(open_clip.get_tokenizer("like-small")(classes), True)
    labels = torch.tensor([classes.index(file.parent.name) for file in files])
    print(((images @ texts.T).argmax(1) == labels).float().mean().item())


if __name__ == "__main__":
    action, data, output_directory, *options = sys.argv[1:]
    register_model(Path(output_directory))
    {"train": train, "score": score}[action](Path(data), Path(output_directory), *options)
