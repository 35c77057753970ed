"""The benchmarks' inputs. Tuning and measuring use different files."""

import csv
import random
from functools import cache, cached_property
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

WORDS = "a the thick thin wide narrow handwritten digit number leaning left right find me please"


def encode(image, format="PNG", **options):
    file = BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@cache
def load_mnist_images(data, split):
    raw = Path(data, "mnist/MNIST/raw", f"{split}-images-idx3-ubyte").read_bytes()
    return np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28, 28)


class BenchmarkInputs:
    def __init__(self, data, tuning=False):
        self.data, self.tuning = Path(data), tuning

    @cached_property
    def digits(self):
        """10,000 small PNGs."""
        images = load_mnist_images(self.data, "train" if self.tuning else "t10k")[-10_000:]
        return [encode(Image.fromarray(image)) for image in images]

    @cached_property
    def large_photos(self):
        """40 phone photos of digits, enlarged to 12 MP and given a sensor's noise."""
        files = sorted((self.data / "digits/phone-photos").glob("*/*"))[self.tuning :: 7][:40]
        noise = np.random.default_rng(0).normal(0, 3, (3000, 4000, 1)).round().astype(np.int16)
        photos = []
        for file in files:
            with Image.open(file) as photo:
                large = ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (4000, 3000))
            noisy = (np.asarray(large) + noise).clip(0, 255).astype(np.uint8)
            photos.append(encode(Image.fromarray(noisy), "JPEG", quality=92))
        return photos

    @cached_property
    def phrases(self):
        """100,000 distinct texts: far more than any cache holds."""
        rng, words = random.Random(self.tuning), WORDS.split()
        texts = (
            " ".join([*rng.choices(words, k=rng.randint(4, 7)), str(rng.randrange(10))])
            for _ in range(110_000)
        )
        return list(dict.fromkeys(texts))[:100_000]

    @cached_property
    def photos(self):
        names = dict.fromkeys(row["image"] for row in self._flickr)
        return [(self.data / "flickr" / name).read_bytes() for name in names]

    @cached_property
    def captions(self):
        return list(dict.fromkeys(row["caption"] for row in self._flickr))

    @cached_property
    def _flickr(self):
        with (self.data / "flickr" / ("test.csv" if self.tuning else "train.csv")).open() as file:
            return list(csv.DictReader(file))

    def generate_gallery(self, count):
        """PNGs of the first 50,000 training digits, and past those of the same ones mirrored."""
        images = load_mnist_images(self.data, "train")[:50_000]
        for index in range(count):
            image = images[index % len(images)]
            yield encode(Image.fromarray(image if index < len(images) else image[:, ::-1]))
