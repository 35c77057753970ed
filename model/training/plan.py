"""Resolving the command's options into a model configuration and a recipe."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from model.artifact.config import TUNED_SUFFIX
from model.artifact.loading import ModelArtifact
from model.errors import ClipserveError
from model.runtime import find_model
from model.training.checkpoint import CHECKPOINT, load_checkpoint
from model.training.loop import TrainingState
from model.training.output import StartMode
from model.training.presets import FORMAT_1_DIGITS, PRESETS, Preset, Recipe, get_tuning_recipe

MIN_LINE_TOWER_EPOCHS = 8  # a shorter digits run skips the line tower


@dataclass(frozen=True)
class TrainOptions:
    data: str
    data_root: Path
    output_directory: Path | None
    name: str | None
    preset: str | None
    recipe_overrides: dict[str, float]
    device: str
    precision: str
    start_mode: StartMode
    command: str  # the command line, for the model card
    base_model: str | None  # the model to fine-tune
    full: bool
    sample_count: int


@dataclass(frozen=True)
class TrainingPlan:
    options: TrainOptions
    output_directory: Path
    base_model: ModelArtifact | None
    preset: Preset  # with the options' overrides
    precision: str
    completed_epochs: int = 0

    @property
    def base_fingerprint(self) -> str | None:
        return self.base_model.fingerprint if self.base_model else None


def plan_run(options: TrainOptions) -> TrainingPlan:
    base_model = None if options.base_model is None else find_model(options.base_model)
    preset = _select_preset(options, base_model)
    default_name = preset.model.name if base_model else f"{preset.model.name}-trained"
    directory = options.output_directory or Path("weights", default_name)
    preset = _apply_options(preset, options)
    return TrainingPlan(options, directory, base_model, preset, options.precision)


def plan_resumed_run(plan: TrainingPlan) -> TrainingPlan:
    """Return `plan` with the choices that its checkpoint has fixed."""
    saved, preset = load_checkpoint(plan.output_directory / CHECKPOINT), plan.preset
    if saved["format_version"] == 1 and _get_preset_name(plan.options) == "digits":
        preset = _apply_options(FORMAT_1_DIGITS, plan.options)
    # A run that began before format 3 finishes as it began, without these features.
    features = ("balance_classes", "lazy_decoding", "subsample_tokenizer_texts")
    recipe = preset.recipe.model_copy(
        update={name: saved["settings"].get(name, False) for name in features}
    )
    return replace(
        plan,
        preset=preset.model_copy(update={"recipe": recipe}),
        # A preempted job may restart on hardware where `auto` would choose another precision.
        precision=saved["settings"]["precision"] if plan.precision == "auto" else plan.precision,
        completed_epochs=TrainingState(**saved["record"]).completed_epochs,
    )


def get_run_settings(plan: TrainingPlan, data_checksum: str) -> dict[str, Any]:
    """Return the options and data that identify a run, for --auto-resume to compare."""
    options, recipe = plan.options, plan.preset.recipe
    return {
        "data": data_checksum,
        "name": plan.preset.model.name,
        "preset": _get_preset_name(options),
        "base_model": plan.base_fingerprint,
        "full": options.full,
        "samples": options.sample_count,
        "precision": options.precision,
        **recipe.model_dump(include={"epochs", "batch_size", "learning_rate", "seed"}),
    }


def _get_preset_name(options: TrainOptions) -> str | None:
    if options.base_model is not None:
        return None
    return options.preset or ("digits" if options.data == "mnist" else "small")


def _select_preset(options: TrainOptions, base_model: ModelArtifact | None) -> Preset:
    if options.sample_count and options.data == "mnist":
        raise ClipserveError("--samples is for your own data. A digits model always has samples.")
    if preset_name := _get_preset_name(options):
        if options.full:
            raise ClipserveError("--full applies to fine-tuning. Name the base model with --from.")
        return PRESETS[preset_name]
    if options.data == "mnist":
        raise ClipserveError("--from tunes a model on your own images. Name them with --data.")
    assert base_model
    name = Path(base_model.config.name).name.removesuffix(TUNED_SUFFIX) + TUNED_SUFFIX
    return Preset(
        model=base_model.config.model_copy(update={"name": name, "tuned": True}),
        recipe=get_tuning_recipe(base_model.config, full=options.full),
    )


def _apply_options(preset: Preset, options: TrainOptions) -> Preset:
    recipe = Recipe.model_validate(preset.recipe.model_dump() | options.recipe_overrides)
    trains_line_tower = options.data == "mnist" and recipe.epochs >= MIN_LINE_TOWER_EPOCHS
    return Preset(
        model=preset.model.model_copy(update={"name": options.name or preset.model.name}),
        recipe=recipe,
        line_recipe=preset.line_recipe if trains_line_tower else None,
    )
