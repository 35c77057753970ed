"""Small models and images for tests."""

from io import BytesIO

import numpy as np
from PIL import Image

from model.artifact import config
from model.artifact.tokenizer import train_tokenizer
from model.network.saving import save_model


def make_tiny_config(**changes):
    architecture = config.NativeArchitecture(
        image=config.ResidualTowerConfig(widths=(8, 16), hidden=32),
        text=config.TextTowerConfig(vocab_size=300, width=16, layers=1, heads=2),
    )
    fields = {
        "name": "tiny",
        "dim": 16,
        "architecture": architecture,
        "preprocessing": config.PhotoPreprocessing(size=16, short_edge=16),
        "tokenization": config.TokenizerConfig(context_length=24),
    }
    return config.ModelConfig(**fields | changes)


def make_tiny_tokenizer():
    return train_tokenizer(["a photo of a red square"], 300, make_tiny_config().tokenization)


def save_tiny_model(path, seed=0, samples=None, **changes):
    import torch

    from model.network.clip import Clip

    torch.manual_seed(seed)
    model_config = make_tiny_config(**changes)
    save_model(path, model_config, Clip(model_config), make_tiny_tokenizer(), samples)
    return path


def encode_image(image, format="PNG", **options):
    file = BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def make_random_png(seed, size=(32, 32)):
    blobs = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return encode_image(Image.fromarray(blobs).resize(size))
