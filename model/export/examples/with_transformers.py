"""Usage, in the export's directory: python example.py IMAGE TEXT..."""

import sys
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer


class Encoder:
    def __init__(self, directory: Path) -> None:
        self.model = AutoModel.from_pretrained(directory)
        self.processor = AutoImageProcessor.from_pretrained(directory)
        self.tokenizer = AutoTokenizer.from_pretrained(directory)

    @torch.no_grad()
    def encode_images(self, images: list[Image.Image]) -> Any:
        output = self.model.get_image_features(**self.processor(images, return_tensors="pt"))
        return torch.nn.functional.normalize(output.pooler_output).numpy()

    @torch.no_grad()
    def encode_texts(self, texts: list[str]) -> Any:
        tokens = self.tokenizer(texts, padding="max_length", truncation=True, return_tensors="pt")
        output = self.model.get_text_features(tokens["input_ids"])
        return torch.nn.functional.normalize(output.pooler_output).numpy()


if __name__ == "__main__":
    encoder, texts = Encoder(Path()), sys.argv[2:]
    image = ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGB")
    similarities = encoder.encode_texts(texts) @ encoder.encode_images([image])[0]
    for similarity, text in sorted(zip(similarities, texts, strict=True), reverse=True):
        print(f"{similarity:.4f} {text}")
