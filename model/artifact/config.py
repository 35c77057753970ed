"""The schema of a model directory's config.json."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

FORMAT_VERSION = 4
TUNED_SUFFIX = "-tuned"

# Always part of a fingerprint. Any field added since counts only where it differs from its
# default, so that adding one leaves the fingerprints of existing models as they are.
FORMAT_1_FIELDS = {
    *("kind", "size", "short_edge", "resample", "mean", "std"),
    *("image", "widths", "hidden", "text", "vocab_size", "width", "layers", "heads", "config"),
    *("context_length", "pad_id", "pad_to_context"),
}


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class InkPreprocessing(FrozenModel):
    """Segment the handwriting or print, and output it white on black, cropped and centred."""

    kind: Literal["ink"] = "ink"
    size: PositiveInt = 28
    mean: tuple[float] = (0.0,)
    std: tuple[PositiveFloat] = (1.0,)
    overview: bool = False  # adds a channel with the uncropped image, in case the crop is wrong

    @property
    def channels(self) -> int:
        return 2 if self.overview else 1


class PhotoPreprocessing(FrozenModel):
    """Resize the short edge to `short_edge` and crop the centre. Without it, resize to a square."""

    kind: Literal["photo"] = "photo"
    size: PositiveInt
    short_edge: PositiveInt | None = None
    rounded_crop: bool = False  # an odd margin is halved by round(), as torchvision does it
    resample: Literal["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"] = "bicubic"
    mean: tuple[float, float, float] = (0.48145466, 0.4578275, 0.40821073)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.26862954, 0.26130258, 0.27577711)

    @property
    def channels(self) -> int:
        return 3


Preprocessing = Annotated[InkPreprocessing | PhotoPreprocessing, Field(discriminator="kind")]


class ResidualTowerConfig(FrozenModel):
    """One stage per width, each halving the resolution."""

    kind: Literal["residual"] = "residual"
    widths: tuple[PositiveInt, ...]
    hidden: PositiveInt = 256


class TorchvisionTowerConfig(FrozenModel):
    kind: Literal["vit_b_32", "resnet50"]


class TextTowerConfig(FrozenModel):
    vocab_size: PositiveInt
    width: PositiveInt
    layers: PositiveInt
    heads: PositiveInt


class LineTowerConfig(FrozenModel):
    """Embeds each timestep along a text line, for CTC decoding of multi-digit numbers."""

    widths: tuple[PositiveInt, PositiveInt, PositiveInt]
    hidden: PositiveInt


class NativeArchitecture(FrozenModel):
    kind: Literal["clipserve"] = "clipserve"
    image: Annotated[ResidualTowerConfig | TorchvisionTowerConfig, Field(discriminator="kind")]
    text: TextTowerConfig
    line: LineTowerConfig | None = None


class TransformersArchitecture(FrozenModel):
    """A model of the CLIP or SigLIP family, described by its own transformers config."""

    kind: Literal["transformers"] = "transformers"
    config: dict[str, Any]


class OpenClipArchitecture(FrozenModel):
    kind: Literal["open_clip"] = "open_clip"
    config: dict[str, Any]  # the model_cfg of its open_clip_config.json
    text_encoder: dict[str, Any] = {}  # the transformers config of a text tower such as XLM-R


Architecture = Annotated[
    NativeArchitecture | TransformersArchitecture | OpenClipArchitecture,
    Field(discriminator="kind"),
]
TextCleaning = Literal["whitespace", "whitespace_underscore", "lower", "canonicalize"]


class TokenizerConfig(FrozenModel):
    context_length: PositiveInt
    pad_id: int = 0
    pad_to_context: bool = False  # SigLIP pools the last position, so padding is part of the text
    cleaning: TextCleaning | None = None  # open_clip's name for its text normalization


class Calibration(FrozenModel):
    """Probabilities are softmax(scale * similarity); a label applies from min_similarity up."""

    scale: PositiveFloat = 1 / 0.07
    min_similarity: float = 0.0
    logit_bias: float | None = None  # of a published SigLIP model, for exports; since format 4
    # What examples.safetensors stores about the training images:
    examples: bool = False  # their embeddings, for novelty detection
    input_distribution: bool = False  # their pixel statistics, since format 4


class ModelConfig(FrozenModel):
    format_version: int = FORMAT_VERSION
    name: str
    dim: PositiveInt
    architecture: Architecture
    tuned: bool = False  # by `clipserve train --from`
    heads: bool = False  # a linear layer after each tower, which tuning without --full trains
    preprocessing: Preprocessing
    tokenization: TokenizerConfig
    lowercase: bool = False  # for a model that needs lower-case texts but has a cased tokenizer
    labels: tuple[str, ...] = ()
    template: str = "{}"
    calibration: Calibration = Calibration()

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """Height, width and channels of a preprocessed image."""
        return self.preprocessing.size, self.preprocessing.size, self.preprocessing.channels

    @property
    def is_pretrained(self) -> bool:
        """Whether the towers come from a pretrained model, and were not trained from scratch."""
        return self.architecture.kind != "clipserve"

    @property
    def needs_input_distribution(self) -> bool:
        """Whether the embeddings alone cannot reject unrelated images.

        Pretrained towers can, and the digits model is trained on negatives.
        """
        return not self.is_pretrained and self.preprocessing.kind == "photo"

    @property
    def predates_input_distribution(self) -> bool:
        return self.needs_input_distribution and self.format_version < 4

    @property
    def is_siglip(self) -> bool:
        return getattr(self.architecture, "config", {}).get("model_type") == "siglip"

    @property
    def line_tower(self) -> LineTowerConfig | None:
        """None for a model that cannot recognize multi-digit numbers."""
        return self.architecture.line if self.architecture.kind == "clipserve" else None

    def replace_line_tower(self, line: LineTowerConfig | None) -> "ModelConfig":
        if line == self.line_tower:
            return self
        architecture = self.architecture.model_copy(update={"line": line})
        return self.model_copy(update={"architecture": architecture})

    def serialize_embedding_settings(self) -> str:
        """Return the fields that affect an embedding, as JSON for the fingerprint."""
        parts = ("architecture", "preprocessing", "tokenization")
        return self.model_dump_json(
            include={part: _select_fingerprint_fields(getattr(self, part)) for part in parts}
        )

    def format_prompts(self, labels: Sequence[str], template: str | None) -> list[str]:
        # Not str.format: any other brace in the template is literal.
        return [(template or self.template).replace("{}", label, 1) for label in labels]


def _select_fingerprint_fields(value: object) -> Any:
    """Return the fields of a nested config to hash, in the form of pydantic's `include`."""
    if not isinstance(value, BaseModel):
        return True
    return {
        name: _select_fingerprint_fields(getattr(value, name))
        for name, field in type(value).model_fields.items()
        if name in FORMAT_1_FIELDS or getattr(value, name) != field.default
    }
