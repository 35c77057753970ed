"""One `clipserve train` command, from its options to a model directory."""

import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from model.artifact.config import ModelConfig
from model.artifact.samples import Sample
from model.artifact.tokenizer import Tokenizer, train_tokenizer
from model.errors import ClipserveError
from model.images.decode import encode_thumbnail, open_image
from model.images.preprocessing import preprocess_image
from model.network.clip import Clip, load_network
from model.network.saving import save_model
from model.training import output
from model.training.checkpoint import CHECKPOINT, LINE_CHECKPOINT
from model.training.custom.dataset import ImageDataset
from model.training.custom.source import CustomBatchSource
from model.training.distributed import DistributedContext, init_distributed
from model.training.finetune import FrozenTowerHeads, compute_image_features, load_frozen_model
from model.training.loop import Trainer, TrainingState
from model.training.open_set import fit_open_set_detectors
from model.training.output import Action
from model.training.plan import (
    TrainingPlan,
    TrainOptions,
    get_run_settings,
    plan_resumed_run,
    plan_run,
)
from model.training.precision import Precision
from model.training.report import write_report
from model.training.source import BatchSource, SampleFile
from model.training.validation import calibrate, compute_image_embeddings, compute_similarities
from model.utils.batches import batched
from model.utils.hardware import count_usable_cores

TOKENIZER_TEXTS_PER_TOKEN = 5  # learning from every caption of a large set delays the first step


class FitResult(NamedTuple):
    trainer: Trainer
    config: ModelConfig
    loop_seconds: float
    line_state: TrainingState | None


def train(options: TrainOptions) -> Path | None:
    """Return the model directory in the main process, and None in the other ranks."""
    start_time = time.monotonic()
    plan = plan_run(options)
    directory = plan.output_directory
    torch.set_num_threads(min(torch.get_num_threads(), count_usable_cores()))
    with ExitStack() as resources:
        with init_distributed(options.device) as context:
            action = _prepare_output_directory(plan, context, resources)
            if action is Action.RESUME:
                plan = plan_resumed_run(plan)
            dataset = _load_dataset(plan, context, resources)
            settings = get_run_settings(plan, dataset.content_checksum if dataset else "mnist")
            if action is Action.VERIFY_FINISHED:
                output.check_manifest(directory, settings)
                context.log_main(f"{directory} already contains the result of this run.")
                return directory if context.is_main_process else None
            result = _fit(plan, dataset, context, resume=action is Action.RESUME)
        if not context.is_main_process:
            return None
        _write_model(plan, result, settings, start_time)
    return directory


def _prepare_output_directory(
    plan: TrainingPlan, context: DistributedContext, resources: ExitStack
) -> Action:
    if context.is_main_process:
        resources.enter_context(output.lock_output_directory(plan.output_directory))
    context.wait_for_all_ranks()
    action = output.select_action(plan.output_directory, plan.options.start_mode)
    if context.is_main_process:
        output.remove_stale_files(plan.output_directory, action)
    return action


def _load_dataset(
    plan: TrainingPlan, context: DistributedContext, resources: ExitStack
) -> ImageDataset | None:
    """Return the user's data set, or None for MNIST."""
    if plan.options.data == "mnist":
        return None
    lazy = plan.preset.recipe.lazy_decoding
    dataset = ImageDataset(Path(plan.options.data), plan.preset.model, context, lazy=lazy)
    context.log_main(f"Read {dataset.description}")
    return resources.enter_context(closing(dataset))


def _fit(
    plan: TrainingPlan, dataset: ImageDataset | None, context: DistributedContext, *, resume: bool
) -> FitResult:
    preset, directory = plan.preset, plan.output_directory
    # The line tower is added once the prompt embeddings are final.
    config = preset.model.replace_line_tower(None)
    source, network, tokenizer = _create_source_and_network(plan, dataset, config, context)
    config = config.model_copy(update={"labels": source.labels, "template": source.template})
    _check_labels_differ(config, tokenizer)
    precision = Precision(plan.precision, context.device)
    output_settings = {"name": config.name, "samples": plan.options.sample_count}
    trainer = Trainer(
        network,
        tokenizer,
        source,
        preset.recipe,
        precision,
        context,
        plan.base_fingerprint,
        output_settings,
    )
    context.log_main(
        f"{'Resuming' if resume else 'Training'} {config.name} on {len(source):,} examples per "
        f"epoch ({context.device}, {precision.name})"
    )
    start_time = time.monotonic()
    trainer.fit(directory / CHECKPOINT, resume=resume, validate_first=bool(plan.base_model))
    loop_seconds = time.monotonic() - start_time
    if dataset:
        dataset.report_lazy_failures()
    if not preset.line_recipe:
        return FitResult(trainer, config, loop_seconds, None)

    from model.training.digits.lines.trainer import add_line_tower

    config = config.replace_line_tower(preset.model.line_tower)
    line_state = add_line_tower(trainer, config, preset.line_recipe, directory / LINE_CHECKPOINT)
    return FitResult(trainer, config, loop_seconds, line_state)


def _write_model(
    plan: TrainingPlan, result: FitResult, run_settings: dict[str, Any], start_time: float
) -> None:
    """Calibrate and save the model. Checkpoints are deleted last, so the run can resume."""
    trainer, directory = result.trainer, plan.output_directory
    network, tokenizer, source = trainer.network, trainer.tokenizer, trainer.source
    fp32 = Precision("fp32", trainer.context.device)
    similarities = compute_similarities(network, tokenizer, source.validation_set, fp32)
    calibration = calibrate(similarities, trainer.recipe.confident_share)
    examples = None
    if isinstance(source, CustomBatchSource):
        calibration, examples = fit_open_set_detectors(
            network, tokenizer, source, result.config, calibration, similarities
        )
    config = result.config.model_copy(update={"calibration": calibration})
    if plan.base_model and isinstance(network, FrozenTowerHeads):
        network = network.merge_into_base_model(plan.base_model).to(fp32.device)
        config = config.model_copy(update={"heads": True})
    if not config.line_tower:  # tuning changes the prompt embeddings that it was fitted to
        network.line_tower = None

    output.check_no_foreign_files(directory)  # again, since hours may have passed
    samples = _embed_samples(source.iter_samples(), network, config)
    save_model(directory, config, network, tokenizer, samples, examples)
    total_seconds = time.monotonic() - start_time
    duration = f"{total_seconds:.0f} s ({result.loop_seconds:.2f} s in the training loop)"
    write_report(plan, trainer, similarities, result.line_state, duration)
    output.write_manifest(directory, run_settings)
    (directory / LINE_CHECKPOINT).unlink(missing_ok=True)
    (directory / CHECKPOINT).unlink()


def _create_source_and_network(
    plan: TrainingPlan,
    dataset: ImageDataset | None,
    config: ModelConfig,
    context: DistributedContext,
) -> tuple[BatchSource, Clip, Tokenizer]:
    options, base_model, recipe = plan.options, plan.base_model, plan.preset.recipe
    source: BatchSource
    if dataset is None:
        from model.training.digits.source import DigitSource

        is_trained = plan.completed_epochs >= recipe.epochs
        source = DigitSource(options.data_root, config, recipe, context, validation_only=is_trained)
    elif base_model and not options.full:
        frozen_model = load_frozen_model(base_model, context)
        features = compute_image_features(frozen_model, dataset, context)
        source = CustomBatchSource(
            dataset, config, recipe, options.sample_count, features, context.device
        )
        return source, FrozenTowerHeads(frozen_model, source.iter_texts()), base_model.tokenizer
    else:
        source = CustomBatchSource(
            dataset, config, recipe, options.sample_count, device=context.device
        )
    if base_model:
        network = load_network(base_model)
        network.line_tower = None  # it would get no gradient
        return source, network, base_model.tokenizer
    assert config.architecture.kind == "clipserve"
    vocab_size = config.architecture.text.vocab_size
    texts = list(source.iter_texts())
    if dataset and not dataset.labels and recipe.subsample_tokenizer_texts:
        texts = texts[:: max(1, len(texts) // (TOKENIZER_TEXTS_PER_TOKEN * vocab_size))]
    tokenizer = train_tokenizer(texts, vocab_size, config.tokenization)
    torch.manual_seed(recipe.seed)
    return source, Clip(config), tokenizer


def _check_labels_differ(config: ModelConfig, tokenizer: Tokenizer) -> None:
    labels_by_tokens: dict[bytes, str] = {}
    for label, prompt in zip(
        config.labels, config.format_prompts(config.labels, None), strict=True
    ):
        first_label = labels_by_tokens.setdefault(tokenizer([prompt]).ids.tobytes(), label)
        if first_label != label:
            raise ClipserveError(
                f"The classes {first_label!r} and {label!r} have the same tokens in this model. "
                "Merge them, or rename one."
            )


def _embed_samples(files: Iterable[SampleFile], network: Clip, config: ModelConfig) -> list[Sample]:
    samples = []
    for batch in batched(files):
        pixels = np.stack(
            [preprocess_image(open_image(file.data), config.preprocessing) for file in batch]
        )
        for file, vector in zip(batch, compute_image_embeddings(network, pixels), strict=True):
            samples.append(Sample(file.id, file.label, encode_thumbnail(file.data), vector))
    return samples
