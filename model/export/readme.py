"""The README of an export."""

import json

from model.artifact.config import InkPreprocessing, ModelConfig

ONNX_INTERFACE = """\
| File | Input | Output |
|---|---|---|
| `image.onnx` | `pixels`: uint8 `[batch, {height}, {width}, {channels}]` | `embeddings`: float32 `[batch, {dim}]` |
| `text.onnx` | `input_ids`: int64 `[batch, {length}]` | `embeddings`: float32 `[batch, {dim}]` |

Embeddings have unit length. `tokenizer.json` truncates and pads texts by itself.
`preprocessing.json` describes the resizing. Pass pixels from 0 to 255: the graph normalizes them."""  # noqa: E501

INK_INPUT = """\
The input is not a resized photo. Channel 0 holds one character, white on black, cropped to its
strokes, scaled to fit {glyph_size} x {glyph_size} pixels and centered in the frame, as in MNIST."""
OVERVIEW_INPUT = """\
Channel 1 holds the whole image in grayscale, resized to the frame, with light strokes on a dark
background and its contrast stretched."""
INK_LIMITS = """\
The example approximates this for dark writing on even paper. clipserve also removes shadows and
ruled lines, and detects light writing on a dark background."""


def render_readme(
    config: ModelConfig, export_format: str, packages: str, example: str, min_cosine: float
) -> str:
    paragraphs = [
        f"# {config.name}",
        f"This is a CLIP model in the {export_format} format. On test images and texts, the lowest "
        f"cosine between its embeddings and clipserve's fp32 embeddings was {min_cosine:.5f}.",
        *(_describe_onnx_interface(config) if export_format == "onnx" else []),
        f"Class probabilities are `softmax({config.calibration.scale:.2f} * similarities)`. The "
        "export holds the encoders only, and none of the checks behind clipserve's `confident`.",
    ]
    if config.labels:
        prompts = json.dumps(config.format_prompts(config.labels, None), ensure_ascii=False)
        paragraphs += ["These are the texts of the model's own classes:", f"    {prompts}"]
    paragraphs += [
        "## Example",
        "`example.py` ranks texts by their similarity to an image. It does not need clipserve.",
        f'```sh\npip install {packages}\npython example.py image.jpg "one text" "another"\n```',
        f"```python\n{example}```",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _describe_onnx_interface(config: ModelConfig) -> list[str]:
    height, width, channels = config.input_shape
    length = config.tokenization.context_length
    paragraphs = [
        ONNX_INTERFACE.format(
            height=height,
            width=width,
            channels=channels,
            dim=config.dim,
            length=length if config.tokenization.pad_to_context else f"up to {length}",
        )
    ]
    if config.tokenization.cleaning:
        paragraphs.append("clipserve first passes texts through `ftfy.fix_text`; do so for parity.")
    if isinstance(config.preprocessing, InkPreprocessing):
        paragraphs.append(INK_INPUT.format(glyph_size=width * 5 // 7))
        paragraphs += [OVERVIEW_INPUT, INK_LIMITS] if channels == 2 else [INK_LIMITS]
    return paragraphs
