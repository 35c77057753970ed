"""Write a model for ONNX Runtime, transformers or open_clip."""

import argparse
from pathlib import Path

EXAMPLES = """examples:
  clipserve export-model digits --out digits-onnx/
  clipserve export-model weights/siglip-tuned --out tuned/ --format transformers

The export is compared with the served model before it is kept. Its README has an example."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model directory, a Hugging Face id, or digits")
    add("--out", type=Path, required=True, metavar="DIRECTORY", help="a new or empty directory")
    add(
        "--format",
        choices=["onnx", "transformers", "open_clip"],
        default="onnx",
        help="onnx suits any model, and the others a model from that library (default: onnx)",
    )


def run(arguments: argparse.Namespace) -> None:
    from model.export.exporter import export_model

    min_cosine = export_model(arguments.model, arguments.out, arguments.format)
    print(f"Exported to {arguments.out}. Lowest cosine to the served model: {min_cosine:.5f}.")
