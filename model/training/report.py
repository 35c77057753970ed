"""The files written beside a trained model: the metrics log, the curves and the model card."""

import json
from collections import Counter
from io import BytesIO
from itertools import chain
from pathlib import Path

import torch

from model.training.custom.dataset import ImageDataset
from model.training.custom.source import CustomBatchSource
from model.training.loop import Trainer, TrainingState
from model.training.output import CURVES, METRICS, MODEL_CARD
from model.training.plan import TrainingPlan
from model.training.validation import Similarities, count_correct_by_class
from model.utils.files import write_atomically
from model.utils.printable import to_printable

MIN_VALIDATION_IMAGES = 2  # per class: the recall of one image is either 0% or 100%
MAX_PRINTED_CHARACTERS = 1000  # of a list of classes; the model card has all of it


def write_report(
    plan: TrainingPlan,
    trainer: Trainer,
    similarities: Similarities,
    line_state: TrainingState | None,
    duration: str,
) -> None:
    """`similarities` are the saved model's on the validation set."""
    log = trainer.state.log + [
        {f"reader_{name}": value for name, value in entry.items()}
        for entry in (line_state.log if line_state else [])
    ]
    directory, context, source = plan.output_directory, trainer.context, trainer.source
    _write_file(directory / METRICS, "".join(json.dumps(entry) + "\n" for entry in log).encode())
    _write_file(directory / CURVES, _plot_curves(log, ["", "reader_"] if line_state else [""]))

    device = torch.cuda.get_device_name(context.device) if context.device.type == "cuda" else "CPU"
    fields = {
        "Command": f"`{plan.options.command}`",
        "Data": source.description,
        "Device": f"{context.world_size} x {device}, {trainer.precision.name}",
        "Time": duration,
        **_describe_validation(plan, trainer),
    }
    if isinstance(source, CustomBatchSource) and source.labels:
        for name, value in _describe_classes(source.data, similarities).items():
            fields[name] = value
            ellipsis = f"... (see {MODEL_CARD})" if len(value) > MAX_PRINTED_CHARACTERS else ""
            context.log_main(f"{name}: {to_printable(value[:MAX_PRINTED_CHARACTERS])}{ellipsis}")
    if line_state:
        accuracy, epoch = line_state.best_score, line_state.best_epoch
        fields["Line tower"] = f"{accuracy:.2%} of validation lines correct at epoch {epoch}"
    bullets = "".join(f"- **{name}:** {to_printable(value)}\n" for name, value in fields.items())
    _write_file(directory / MODEL_CARD, f"# {plan.preset.model.name}\n\n{bullets}".encode())


def _describe_validation(plan: TrainingPlan, trainer: Trainer) -> dict[str, str]:
    state = trainer.state
    metric = " mean recall per class" if trainer.source.validation_set.balance_classes else ""
    validation = f"{state.best_score:.2%}{metric} at epoch {state.best_epoch}"
    if not plan.base_model:
        return {"Validation": validation}
    initial_score = state.log[0]["validation"]
    selected = f"epoch {state.best_epoch}" if state.best_epoch else "the starting model"
    trainer.context.log_main(
        f"Held out: {initial_score:.2%} before, {state.best_score:.2%} after"
        f"{metric and f' ({metric.strip()})'}. Kept {selected}."
    )
    return {
        "Tuned from": f"{plan.base_model.config.name} ({plan.base_fingerprint})",
        "Validation": f"{validation}, from {initial_score:.2%} before training",
    }


def _describe_classes(dataset: ImageDataset, similarities: Similarities) -> dict[str, str]:
    """List each class's validation recall, lowest first, and the classes too small to measure."""
    rows = list(zip(dataset.labels, *count_correct_by_class(similarities), strict=True))
    recalls = sorted(
        (correct / total, label, correct, total) for label, correct, total in rows if total
    )
    fields = {
        "Recall by class": ", ".join(
            f"{label} {recall:.0%} ({correct} of {total})"
            for recall, label, correct, total in recalls
        )
    }
    image_counts = Counter(chain.from_iterable(dataset.texts))
    if small_classes := [
        f"{label} ({total} of {image_counts[label]} images held out)"
        for label, _, total in rows
        if total < MIN_VALIDATION_IMAGES
    ]:
        fields["Too small to validate"] = ", ".join(small_classes)
    return fields


def _plot_curves(log: list[dict[str, float]], prefixes: list[str]) -> bytes:
    """Return a PNG with two charts for each stage, whose keys in `log` start with its prefix."""
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(9, 3.2 * len(prefixes)))
    # Fixed margins, since an automatic layout draws the figure twice.
    figure.subplots_adjust(0.08, 0.16 / len(prefixes), 0.98, 1 - 0.1 / len(prefixes), hspace=0.4)
    for row, prefix in zip(figure.subplots(len(prefixes), 2, squeeze=False), prefixes, strict=True):
        for axes, name in zip(row, (f"{prefix}loss", f"{prefix}validation"), strict=True):
            points = [(entry[f"{prefix}step"], entry[name]) for entry in log if name in entry]
            axes.plot(*zip(*points, strict=True), marker=".", markersize=3)
            axes.set_title(name.replace("reader_", "line tower "), y=1)  # `y` skips its placement
            axes.set_xlabel("step")
    figure.savefig(png := BytesIO(), format="png")
    return png.getvalue()


def _write_file(file: Path, content: bytes) -> None:
    """Write atomically: a resumed run would reject a partial file as not written by clipserve."""
    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(content)
