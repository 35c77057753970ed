"""Print a collection's cross-validated accuracy, mislabelled examples and outliers."""

import argparse
import json
from dataclasses import asdict
from typing import TYPE_CHECKING

from model.utils.printable import to_printable
from service.cli.connection import add_service_arguments, connect_to_gallery
from service.cli.few_shot import get_collection, retry_while_pending
from service.cli.items import format_item, to_json_rows
from service.cli.output import format_count, print_table
from service.cli.undecodable_paths import recover_paths

if TYPE_CHECKING:
    from clipserve import Report, Stray, Suspect

EXAMPLES = """examples:
  clipserve report --collection parts
  clipserve report --collection parts --json

Each example is classified by all the others. `clipserve eval --collection` uses a test set."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--collection", required=True, metavar="NAME", help="a collection with labelled items")
    add("--template", help="the prompt, with one {} for the label")
    add("--json", action="store_true", help="print JSON, with every field")
    add_service_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    with connect_to_gallery(arguments) as client:
        name = get_collection(client, arguments.collection).name
        report = retry_while_pending(lambda: client.report(name, template=arguments.template))
        recover_paths(client, [suspect.item for suspect in report.suspects])
        recover_paths(client, [outlier.item for outlier in report.strays])
    if arguments.json:
        _print_json(report)
    else:
        _print_tables(report)


def _print_json(report: "Report") -> None:
    def to_json(finding: "Suspect | Stray") -> dict[str, object]:
        return asdict(finding) | {"item": to_json_rows([finding.item])[0]}

    suspects, strays = list(map(to_json, report.suspects)), list(map(to_json, report.strays))
    print(json.dumps(asdict(report) | {"suspects": suspects, "strays": strays}, indent=2))


def _print_tables(report: "Report") -> None:
    examples = format_count(sum(row["count"] for row in report.labels), "example")
    print(f"{examples} of {format_count(len(report.labels), 'label')}.", end=" ")
    print(f"Leave-one-out accuracy: {_format_percent(report.accuracy)}\n")
    label_rows = [
        [
            to_printable(row["label"]),
            f"{row['count']:,}",
            _format_percent(row["accuracy"]),
            to_printable(row["confused_with"] or ""),
        ]
        for row in report.labels
    ]
    print_table([["label", "examples", "accuracy", "confused with"], *label_rows])

    suspect_rows = [
        [
            to_printable(suspect.item.label or ""),
            to_printable(suspect.suggested),
            _format_percent(suspect.probability),
            format_item(suspect.item),
        ]
        for suspect in report.suspects
    ]
    _print_section(
        "Probably mislabelled", ["label", "suggested", "probability", "file"], suspect_rows
    )
    outlier_rows = [
        [
            to_printable(outlier.item.label or ""),
            _format_percent(outlier.fit),
            format_item(outlier.item),
        ]
        for outlier in report.strays
    ]
    _print_section("Outliers", ["label", "fit", "file"], outlier_rows)


def _print_section(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}: {len(rows) or 'none'}")
    if rows:
        print_table([header, *rows])


def _format_percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"
