"""Presets: a model configuration and its training hyperparameters."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from model.artifact.config import (
    FrozenModel,
    InkPreprocessing,
    LineTowerConfig,
    ModelConfig,
    NativeArchitecture,
    PhotoPreprocessing,
    ResidualTowerConfig,
    TextTowerConfig,
    TokenizerConfig,
    TorchvisionTowerConfig,
)


class Recipe(FrozenModel):
    """Hyperparameters. The field names are checkpoint keys."""

    epochs: PositiveInt
    batch_size: PositiveInt  # over all processes
    micro_batch: PositiveInt | None = None  # maximum images in one forward pass of a rank
    learning_rate: PositiveFloat
    weight_decay: float = 0.05
    muon: bool = False  # for convolutions and linear layers, instead of AdamW
    warmup: float = 0.1  # fraction of all steps
    fit_weight: float = 0.0  # of the sigmoid loss, which needs every non-match to be a negative
    confident_share: float = 1.0  # maximum fraction of validation images rated confident
    augmentation: Literal["jitter", "crop-and-flip"] | None = "jitter"  # for custom data
    min_epoch: int = 0  # a smaller custom set is repeated to about this many examples
    max_drawn: int = 0  # maximum number of synthetic images or lines in a digits run
    seed: int = 0
    balance_classes: bool = True  # for custom data, in sampling and in the validation score
    lazy_decoding: bool = True  # for a large custom set
    subsample_tokenizer_texts: bool = True  # for a large custom set


class Preset(FrozenModel):
    model: ModelConfig
    recipe: Recipe
    line_recipe: Recipe | None = None  # for the line tower, which trains for as many epochs


def _create_standard_preset(name: str, image: TorchvisionTowerConfig) -> Preset:
    text = TextTowerConfig(vocab_size=49408, width=512, layers=12, heads=8)
    model = ModelConfig(
        name=name,
        dim=512,
        architecture=NativeArchitecture(image=image, text=text),
        preprocessing=PhotoPreprocessing(size=224, short_edge=224),
        tokenization=TokenizerConfig(context_length=77),
    )
    recipe = Recipe(
        epochs=32,
        batch_size=256,
        micro_batch=64,
        learning_rate=5e-4,
        weight_decay=0.2,
        augmentation="crop-and-flip",
    )
    return Preset(model=model, recipe=recipe)


def _create_digits_config(
    name: str,
    image: ResidualTowerConfig,
    line: LineTowerConfig | None,
    preprocessing: InkPreprocessing,
) -> ModelConfig:
    text = TextTowerConfig(vocab_size=1536, width=64, layers=2, heads=4)
    return ModelConfig(
        name=name,
        dim=64,
        architecture=NativeArchitecture(image=image, text=text, line=line),
        preprocessing=preprocessing,
        tokenization=TokenizerConfig(context_length=77),
    )


def _create_digits_recipe(epochs: int, batch_size: int, synthetic_count: int) -> Recipe:
    return Recipe(
        epochs=epochs,
        batch_size=batch_size,
        max_drawn=synthetic_count,
        learning_rate=4e-3,
        muon=True,
        fit_weight=1.0,
        confident_share=0.97,
    )


def _create_line_recipe(epochs: int, batch_size: int, synthetic_count: int) -> Recipe:
    return Recipe(
        epochs=epochs,
        batch_size=batch_size,
        max_drawn=synthetic_count,
        learning_rate=3e-3,
        muon=True,
        warmup=0.03,
    )


# The digits preset of checkpoint format 1, which those runs need in order to resume.
FORMAT_1_DIGITS = Preset(
    model=_create_digits_config(
        "digits", ResidualTowerConfig(widths=(32, 48, 80)), None, InkPreprocessing()
    ),
    recipe=_create_digits_recipe(40, 256, synthetic_count=400_000).model_copy(
        update={"confident_share": 0.955}
    ),
)

PRESETS = {
    "digits": Preset(
        model=_create_digits_config(
            "digits",
            ResidualTowerConfig(widths=(24, 56, 96), hidden=192),
            LineTowerConfig(widths=(16, 48, 64), hidden=128),
            InkPreprocessing(overview=True),
        ),
        recipe=_create_digits_recipe(epochs=34, batch_size=256, synthetic_count=400_000),
        line_recipe=_create_line_recipe(epochs=34, batch_size=48, synthetic_count=250_000),
    ),
    "digits-long": Preset(
        model=_create_digits_config(
            "digits-long",
            ResidualTowerConfig(widths=(32, 72, 128), hidden=192),
            LineTowerConfig(widths=(32, 64, 96), hidden=128),  # a wider one slows /read on a CPU
            InkPreprocessing(overview=True),
        ),
        recipe=_create_digits_recipe(epochs=100, batch_size=1024, synthetic_count=1_200_000),
        line_recipe=_create_line_recipe(epochs=100, batch_size=256, synthetic_count=700_000),
    ),
    "small": Preset(
        model=ModelConfig(
            name="small",
            dim=128,
            architecture=NativeArchitecture(
                image=ResidualTowerConfig(widths=(32, 64, 128)),
                text=TextTowerConfig(vocab_size=4096, width=128, layers=2, heads=4),
            ),
            preprocessing=PhotoPreprocessing(size=32, short_edge=32),
            tokenization=TokenizerConfig(context_length=77),
        ),
        recipe=Recipe(epochs=10, batch_size=128, learning_rate=5e-3, muon=True, min_epoch=4096),
    ),
    "vit-b-32": _create_standard_preset("vit-b-32", TorchvisionTowerConfig(kind="vit_b_32")),
    "resnet-50": _create_standard_preset("resnet-50", TorchvisionTowerConfig(kind="resnet50")),
}


def get_tuning_recipe(base_config: ModelConfig, *, full: bool) -> Recipe:
    if not full:  # a step changes an embedding in proportion to its dimension
        rate = 0.08 / base_config.dim
        return Recipe(
            epochs=10, batch_size=256, learning_rate=rate, augmentation=None, min_epoch=2048
        )
    if base_config.is_pretrained:
        return Recipe(epochs=5, batch_size=128, micro_batch=16, learning_rate=1e-5)
    return Recipe(epochs=10, batch_size=128, micro_batch=64, learning_rate=1e-4, min_epoch=1024)
