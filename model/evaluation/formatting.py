"""Formatting an evaluation's metrics as plain text."""

from typing import Any

from model.utils.printable import to_printable


def format_metrics(metrics: dict[str, Any]) -> str:
    kind = "classes" if metrics["classes"] else "captions"
    skipped = f", {metrics['skipped']:,} unreadable images skipped" if metrics["skipped"] else ""
    lines = [
        f"{metrics['model']['name']} on {metrics['data']}: {metrics['images']:,} images, "
        f"{metrics['texts']:,} {kind}{skipped}",
        "",
        f"accuracy   {_format_percent(metrics['accuracy'])}",
        f"confident  {_format_percent(metrics['confident'])}, "
        f"of which correct: {_format_percent(metrics['accuracy_when_confident'])}",
    ]
    if examples := metrics["also_examples"]:
        lines.insert(1, f"Excluded, as examples of the collection: {examples:,} more images")
    if (false_accept_rate := metrics["confident_without_own_class"]) is not None:
        lines.append(f"confident without its true class among the labels: {false_accept_rate:.2%}")
    recalls = [
        [direction.replace("_", " "), *map(_format_percent, metrics[direction].values())]
        for direction in ("image_to_text", "text_to_image")
    ]
    lines += _align_columns([["", *metrics["image_to_text"]], *recalls])
    if metrics["classes"]:
        metric_names = ("precision", "recall", "f1")
        classes = [
            [
                to_printable(row["label"]),
                f"{row['images']:,}",
                *(_format_percent(row[name]) for name in metric_names),
            ]
            for row in metrics["classes"]
        ]
        lines += _align_columns([["class", "images", *metric_names], *classes])
    return "\n".join(lines)


def _format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"


def _align_columns(rows: list[list[str]]) -> list[str]:
    width = max(len(row[0]) for row in rows)
    return [
        "",
        *(name.ljust(width) + "".join(f"{cell:>11}" for cell in cells) for name, *cells in rows),
    ]
