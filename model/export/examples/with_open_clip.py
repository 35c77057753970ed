"""Usage, in the export's directory: python example.py IMAGE TEXT..."""

import sys
from pathlib import Path
from typing import Any

import open_clip
import torch
from PIL import Image, ImageOps


class Encoder:
    def __init__(self, directory: Path) -> None:
        name = f"local-dir:{directory.resolve()}"
        self.model, self.transform = open_clip.create_model_from_pretrained(name)
        self.model.eval()
        self.tokenizer = open_clip.get_tokenizer(name)

    @torch.no_grad()
    def encode_images(self, images: list[Image.Image]) -> Any:
        pixels = torch.stack([self.transform(image) for image in images])
        return self.model.encode_image(pixels, normalize=True).numpy()

    @torch.no_grad()
    def encode_texts(self, texts: list[str]) -> Any:
        return self.model.encode_text(self.tokenizer(texts), normalize=True).numpy()


if __name__ == "__main__":
    encoder, texts = Encoder(Path()), sys.argv[2:]
    image = ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGB")
    similarities = encoder.encode_texts(texts) @ encoder.encode_images([image])[0]
    for similarity, text in sorted(zip(similarities, texts, strict=True), reverse=True):
        print(f"{similarity:.4f} {text}")
