"""Plots of an evaluation: the confusion matrix, the worst mistakes, and sample searches."""

import math
import textwrap
import warnings
from io import BytesIO
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from model.evaluation.metrics import Evaluation
from model.evaluation.retrieval import TOP_K
from model.images.decode import THUMBNAIL_SIDE, encode_thumbnail

MAX_CLASSES, MAX_QUERIES = 30, 10
MISTAKE_ROWS, MISTAKE_COLUMNS = 4, 6
CORRECT_COLOUR, ERROR_COLOUR = "#1a7f37", "#cf222e"


def write_plots(evaluation: Evaluation, output_directory: Path) -> list[Path]:
    plotters = {
        "confusion": _plot_confusion_matrix,
        "mistakes": _plot_mistakes,
        "queries": _plot_queries,
    }
    files = []
    # A caption's $ does not start a formula, and a glyph that the font lacks is not an error.
    with mpl.rc_context({"text.parse_math": False, "font.size": 9}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, plot in plotters.items():
            file = output_directory / f"{name}.png"
            if figure := plot(evaluation):
                figure.savefig(file, bbox_inches="tight")
                files.append(file)
            else:
                file.unlink(missing_ok=True)  # it would be stale, from an earlier evaluation
    return files


def _plot_confusion_matrix(evaluation: Evaluation) -> Figure | None:
    if not evaluation.data.has_classes:
        return None
    counts = evaluation.compute_confusion_matrix()
    error_counts = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    class_indices = np.sort(np.argsort(-error_counts, kind="stable")[:MAX_CLASSES])
    plotted_cells = np.ix_(class_indices, class_indices)
    fractions = (counts / counts.sum(1, keepdims=True).clip(min=1))[plotted_cells]
    names = [_wrap_text(evaluation.names[index], 28, lines=1) for index in class_indices]
    figure = Figure(figsize=(2 + 0.45 * len(class_indices),) * 2)
    axes = figure.subplots()
    # The square root makes rare errors visible.
    axes.imshow(np.sqrt(fractions), cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts[plotted_cells]):
        if count:
            colour = "white" if fractions[row, column] > 0.4 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=8)
    is_rotated = max(map(len, names)) > 3
    axes.set_xticks(range(len(names)), names, rotation=45 * is_rotated, rotation_mode="xtick")
    axes.set_yticks(range(len(names)), names)
    title = f"The {len(class_indices)} most confused of {len(counts):,} classes"
    axes.set(
        xlabel="predicted", ylabel="true", title=title if len(class_indices) < len(counts) else ""
    )
    return figure


def _plot_mistakes(evaluation: Evaluation) -> Figure | None:
    data, result = evaluation.data, evaluation.image_to_text
    error_rows = np.flatnonzero(~result.is_correct[:, 0])
    if not len(error_rows):
        return None
    worst = error_rows[np.argsort(-result.score_gap[error_rows])][: MISTAKE_ROWS * MISTAKE_COLUMNS]
    rows = math.ceil(len(worst) / MISTAKE_COLUMNS)
    lines = 1 if data.has_classes else 3
    figure, cells = _create_grid(rows, MISTAKE_COLUMNS, (2.0, 1.6 + 0.35 * lines), gap=0.25 * lines)
    for axes, image in zip(cells, worst, strict=False):
        expected, predicted = data.texts[image][0], evaluation.names[result.top_indices[image, 0]]
        _draw_thumbnail(axes, data.read_image(int(image)), "lightgrey")
        axes.set_title(
            _wrap_text(f"true: {expected}", 27, lines), color=CORRECT_COLOUR, size=9, pad=3
        )
        axes.set_xlabel(
            _wrap_text(f"predicted: {predicted}", 27, lines), color=ERROR_COLOUR, labelpad=2
        )
    return figure


def _plot_queries(evaluation: Evaluation) -> Figure:
    data, result = evaluation.data, evaluation.text_to_image
    queries = np.flatnonzero(result.has_relevant)
    queries = queries[np.linspace(0, len(queries) - 1, min(MAX_QUERIES, len(queries)), dtype=int)]
    figure, cells = _create_grid(len(queries), TOP_K, (1.3, 1.3))
    for row, query in enumerate(queries):
        results = zip(
            cells[row * TOP_K :], result.top_indices[query], result.is_correct[query], strict=False
        )
        for axes, image, is_correct in results:
            _draw_thumbnail(
                axes, data.read_image(int(image)), CORRECT_COLOUR if is_correct else ERROR_COLOUR
            )
        text = _wrap_text(evaluation.names[query], 30, lines=5)
        cells[row * TOP_K].set_ylabel(
            text, rotation=0, ha="right", va="center", size=10, labelpad=8
        )
    cells[0].set_title("Best first. Green: the image has this text.", loc="left", size=9)
    return figure


def _create_grid(
    rows: int, columns: int, cell_inches: tuple[float, float], gap: float = 0
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(columns * cell_inches[0], rows * cell_inches[1]))
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.08, hspace=0.08 + gap)
    cells = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in cells:
        axes.set(visible=False, xticks=[], yticks=[])
    return figure, cells


def _draw_thumbnail(axes: Axes, content: bytes, border_colour: str) -> None:
    image = Image.open(BytesIO(encode_thumbnail(content))).convert("RGB")
    axes.imshow(ImageOps.pad(image, (THUMBNAIL_SIDE,) * 2, color="white"))
    axes.spines[:].set(color=border_colour, linewidth=2.5)
    axes.set_visible(True)


def _wrap_text(text: str, width: int, lines: int) -> str:
    return textwrap.fill(text[: 2 * width * lines], width, max_lines=lines, placeholder="…")
