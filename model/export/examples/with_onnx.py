"""Usage, in the export's directory: python example.py IMAGE TEXT..."""

import json
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image, ImageOps
from tokenizers import Tokenizer


class Encoder:
    def __init__(self, directory: Path) -> None:
        self.preprocessing = json.loads((directory / "preprocessing.json").read_text())
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self.image_session = onnxruntime.InferenceSession(directory / "image.onnx")
        self.text_session = onnxruntime.InferenceSession(directory / "text.onnx")

    def encode_images(self, images: list[Image.Image]) -> Any:
        preprocess = preprocess_glyph if self.preprocessing["kind"] == "ink" else preprocess_photo
        return self.encode_pixels(np.stack([preprocess(x, self.preprocessing) for x in images]))

    def encode_pixels(self, pixels: Any) -> Any:
        return self.image_session.run(["embeddings"], {"pixels": pixels})[0]

    def encode_texts(self, texts: list[str]) -> Any:
        input_ids = np.array([row.ids for row in self.tokenizer.encode_batch(texts)], np.int64)
        return self.text_session.run(["embeddings"], {"input_ids": input_ids})[0]


def preprocess_photo(image: Image.Image, config: dict[str, Any]) -> Any:
    size = width = height = config["size"]
    if config["short_edge"]:
        width, height = (side * config["short_edge"] // min(image.size) for side in image.size)
    resized = image.resize((width, height), Image.Resampling[config["resample"].upper()])
    to_integer = round if config["rounded_crop"] else math.floor
    left, top = to_integer((width - size) / 2), to_integer((height - size) / 2)
    return np.asarray(resized.crop((left, top, left + size, top + size)))


def preprocess_glyph(image: Image.Image, config: dict[str, Any]) -> Any:
    """Approximate clipserve's preprocessing, for one dark character on a light background."""
    size = config["size"]
    inverted = ImageOps.autocontrast(ImageOps.invert(image.convert("L")))
    foreground = inverted.point(lambda level: max(0, 2 * level - 255))
    glyph = ImageOps.contain(foreground.crop(foreground.getbbox()), (size * 5 // 7,) * 2)
    centered = Image.new("L", (size, size))
    centered.paste(glyph, ((size - glyph.width) // 2, (size - glyph.height) // 2))
    channels = [centered, inverted.resize((size, size))] if config["overview"] else [centered]
    return np.stack([np.asarray(channel) for channel in channels], axis=-1)


if __name__ == "__main__":
    encoder, texts = Encoder(Path()), sys.argv[2:]
    image = ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGB")
    similarities = encoder.encode_texts(texts) @ encoder.encode_images([image])[0]
    for similarity, text in sorted(zip(similarities, texts, strict=True), reverse=True):
        print(f"{similarity:.4f} {text}")
