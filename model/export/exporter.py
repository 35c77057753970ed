"""Writes an export, and checks it against the served model before it appears."""

import inspect
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from model.artifact.loading import ModelArtifact
from model.engines import parity
from model.errors import ClipserveError
from model.export.readme import render_readme
from model.network.clip import load_network
from model.runtime import find_model, load_model
from model.utils.extras import require_packages

MIN_COSINE = 0.999


class ExportFormat(NamedTuple):
    required_modules: tuple[str, ...]
    example_packages: str  # what the README's example needs, by their names on PyPI


FORMATS = {
    "onnx": ExportFormat(("onnxscript", "onnxruntime"), "numpy onnxruntime pillow tokenizers"),
    "transformers": ExportFormat(("transformers",), "pillow torch torchvision transformers"),
    "open_clip": ExportFormat(("open_clip",), "open-clip-torch transformers"),
}


def export_model(source: str, output_directory: Path, export_format: str) -> float:
    """Export the model `source`, and return the lowest cosine to its served fp32 embeddings."""
    required_modules, example_packages = FORMATS[export_format]
    require_packages(*required_modules, purpose=f"--format {export_format}")
    output_directory = output_directory.expanduser().resolve()
    if output_directory.is_file() or any(output_directory.glob("*")):
        raise ClipserveError(f"--out {output_directory} is not an empty directory. Name a new one.")
    artifact = find_model(source)
    config = artifact.config
    if export_format not in ("onnx", config.architecture.kind):
        raise ClipserveError(
            f"{config.name} has a {config.architecture.kind} architecture, which {export_format} "
            "cannot load. Use --format onnx"
            + (f" or --format {config.architecture.kind}." if config.is_pretrained else ".")
        )

    # Imported by name, since each format needs other optional packages.
    writer = import_module(f"model.export.{export_format}_writer")
    example = import_module(f"model.export.examples.with_{export_format}")
    output_directory.mkdir(parents=True, exist_ok=True)
    # Inside `output_directory`, which may be a mount point or the only writable directory.
    with TemporaryDirectory(prefix=".incomplete-", dir=output_directory) as temporary_name:
        staging_directory = Path(temporary_name)
        writer.write_export(artifact, load_network(artifact), staging_directory)
        min_cosine = _measure_parity(artifact, example.Encoder(staging_directory))
        if not min_cosine >= MIN_COSINE:  # NaN fails too
            raise ClipserveError(
                f"The {export_format} export of {config.name} differs from the served model "
                f"(cosine {min_cosine:.4f}, minimum {MIN_COSINE}), so nothing was written."
                + ("" if export_format == "onnx" else " Use --format onnx.")
            )
        example_source = inspect.getsource(example)
        readme = render_readme(config, export_format, example_packages, example_source, min_cosine)
        (staging_directory / "example.py").write_text(example_source, "utf-8")
        (staging_directory / "README.md").write_text(readme, "utf-8")
        for file in list(staging_directory.iterdir()):
            file.replace(output_directory / file.name)
    return min_cosine


def _measure_parity(artifact: ModelArtifact, encoder: Any) -> float:
    """Return the lowest cosine between `encoder`'s embeddings and the served model's."""
    served = load_model(artifact.path, "cpu", "torch", precision="fp32")
    texts = list(parity.PARITY_TEXTS)
    if hasattr(encoder, "encode_pixels"):  # ONNX starts from preprocessed pixels
        pixels = parity.load_parity_images(artifact.config)
        image_embeddings = encoder.encode_pixels(pixels)
    else:
        # Near the input size, since clipserve decodes a much larger image at a reduced scale.
        size = (artifact.config.preprocessing.size * 5 // 4,) * 2
        files = sorted(parity.PHOTO_DIRECTORY.glob("*.jpg"))
        images = [ImageOps.cover(Image.open(file).convert("RGB"), size) for file in files]
        pixels = np.stack([served.preprocess_image(image.copy()) for image in images])
        image_embeddings = encoder.encode_images(images)
    # A batch of one short text exposes a shape that tracing made constant.
    actual = [image_embeddings, encoder.encode_texts(texts), encoder.encode_texts(texts[:1])]
    expected = [served.encode_images(pixels), served.encode_texts(texts + texts[:1])[0]]
    return float(parity.compute_cosines(np.concatenate(actual), np.concatenate(expected)).min())
