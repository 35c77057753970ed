"""Embedding a test set with the decoder and the engine that serve the model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from typing import Self

from PIL import Image

from model.data.files import report_skipped
from model.data.listing import list_labelled_images
from model.data.reading import ReadFailure, check_failure_rate, map_files
from model.errors import InputError
from model.images.decode import open_image
from model.images.preprocessing import Pixels
from model.runtime import Model
from model.scoring.labels import LabelSet
from model.utils.batches import encode_in_batches
from model.utils.numerics import Vectors
from model.utils.progress import Progress


@dataclass(frozen=True)
class EmbeddedDataset:
    images: Vectors  # [images, dim]
    paths: list[str]
    texts: list[tuple[str, ...]]  # each image's captions, or its classes
    has_classes: bool
    read_image: Callable[[int], bytes]  # returns the encoded image of a row
    failures: list[ReadFailure] = field(default_factory=list)
    pixels: Sequence[Pixels] = ()  # retained only for a model whose confidence depends on them

    def get_distinct_texts(self) -> list[str]:
        return list(dict.fromkeys(text for texts in self.texts for text in texts))

    def get_scoring_inputs(self, rows: Sequence[int]) -> tuple[Vectors, list[Pixels]]:
        return self.images[rows], [self.pixels[row] for row in rows] if self.pixels else []

    def select_rows(self, rows: Sequence[int]) -> Self:
        images, pixels = self.get_scoring_inputs(rows)
        return replace(
            self,
            images=images,
            paths=[self.paths[row] for row in rows],
            texts=[self.texts[row] for row in rows],
            read_image=lambda row: self.read_image(rows[row]),
            pixels=pixels,
        )


def embed_custom_data(model: Model, path: Path) -> EmbeddedDataset:
    listing = list_labelled_images(path)
    readable, failures = [], []

    def iter_pixels() -> Iterator[Pixels]:
        results = map_files(
            lambda content: model.preprocess_image(open_image(content)), listing.references
        )
        with Progress("Reading images", len(listing.references)) as progress:
            for reference, result in zip(listing.references, results, strict=True):
                if isinstance(result, InputError):
                    failures.append(ReadFailure.from_error(reference, result))
                else:
                    readable.append(reference)
                    yield result
                progress.advance()
        report_skipped("unreadable images", list(map(str, failures)))
        check_failure_rate(failures, len(listing.references))

    images, pixels = _encode_images(model, iter_pixels())
    return EmbeddedDataset(
        images,
        paths=[reference.path for reference in readable],
        texts=[reference.texts for reference in readable],
        has_classes=listing.has_classes,
        read_image=lambda row: readable[row].read_bytes(),
        failures=failures,
        pixels=pixels,
    )


def embed_mnist_test_set(model: Model, root: Path) -> EmbeddedDataset:
    from model.data.mnist import load_mnist

    mnist_images, digits = load_mnist(root, train=False)

    def encode_png(row: int) -> bytes:
        file = BytesIO()
        Image.fromarray(mnist_images[row]).save(file, "PNG")
        return file.getvalue()

    def iter_pixels() -> Iterator[Pixels]:
        with Progress("Reading images", len(mnist_images)) as progress:
            for row in range(len(mnist_images)):
                yield model.preprocess_image(open_image(encode_png(row)))
                progress.advance()

    images, pixels = _encode_images(model, iter_pixels())
    return EmbeddedDataset(
        images,
        paths=[f"mnist-test-{row:05}" for row in range(len(digits))],
        texts=[(str(digit),) for digit in digits],
        has_classes=True,
        read_image=encode_png,
        pixels=pixels,
    )


def embed_texts(model: Model, data: EmbeddedDataset, template: str | None) -> LabelSet:
    """Embed the captions of `data`, or the prompts of its classes."""
    names = prompts = data.get_distinct_texts()
    if data.has_classes:
        # A model trained on a superset of these classes chooses among all, as when it is served.
        model_labels = model.config.labels
        names = list(model_labels) if set(names) <= set(model_labels) else sorted(names)
        prompts = model.config.format_prompts(names, template)
    with Progress("Encoding texts", len(prompts)) as progress:
        vectors = encode_in_batches(lambda batch: model.encode_texts(batch)[0], prompts, progress)
    return model.create_label_set_from_embeddings(names, vectors, template)


def _encode_images(model: Model, images: Iterator[Pixels]) -> tuple[Vectors, list[Pixels]]:
    """Return the embeddings, and the reduced pixels that the model's scorers need, if any."""
    scoring_pixels: list[Pixels] = []

    def encode_batch(batch: list[Pixels]) -> Vectors:
        if model.scoring_requires_pixels:
            scoring_pixels.extend(map(model.to_scoring_pixels, batch))
        return model.encode_images(batch)

    return encode_in_batches(encode_batch, images), scoring_pixels
