"""Names that users' programs depend on, compared with stored copies.

After an intended change, run this module with `python -m` and review the diff.
"""

import argparse
import dataclasses
import inspect
import json
from pathlib import Path

import pytest
from prometheus_client.metrics import MetricWrapperBase

import clipserve
from service import metrics
from service.app import create_app
from service.cli import build_parser
from service.settings import Settings

SNAPSHOT_DIRECTORY = Path(__file__).with_name("public_surface")


def strip_descriptions(node):
    if isinstance(node, list):
        return [strip_descriptions(child) for child in node]
    if not isinstance(node, dict):
        return node
    return {
        key: strip_descriptions(child)
        for key, child in node.items()
        if not (key == "description" and isinstance(child, str))
    }


def describe_openapi():
    document = strip_descriptions(create_app(Settings()).openapi())
    del document["info"]["version"]
    return document


def describe_commands(parser=None, command="clipserve"):
    """Map each command to its flags and its number of positional arguments."""
    commands, flags, positional_count = {}, [], 0
    for action in (parser or build_parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                commands |= describe_commands(subparser, f"{command} {name}")
        else:
            flags += action.option_strings
            positional_count += not action.option_strings
    return commands | {command: {"flags": sorted(flags), "positional_count": positional_count}}


def describe_class(cls):
    """List the fields of `cls`, and its public methods with their parameters."""
    members = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    for name, member in inspect.getmembers(cls, inspect.isroutine):
        is_public = name == "__init__" or not name.startswith("_")
        if is_public and (getattr(member, "__module__", None) or "").startswith("clipserve"):
            members.append(f"{name}({', '.join(inspect.signature(member).parameters)})")
    return members


def describe_client():
    return {name: describe_class(getattr(clipserve, name)) for name in clipserve.__all__}


def describe_metrics():
    return {
        metric._name: list(metric._labelnames)
        for metric in vars(metrics).values()
        if isinstance(metric, MetricWrapperBase)
    }


SURFACES = {
    "openapi": describe_openapi,
    "commands": describe_commands,
    "client": describe_client,
    "metrics": describe_metrics,
    "settings": lambda: sorted(Settings.model_fields),
}


@pytest.mark.parametrize("surface", SURFACES)
def test_surface_matches_its_snapshot(surface):
    expected = json.loads((SNAPSHOT_DIRECTORY / f"{surface}.json").read_bytes())
    assert SURFACES[surface]() == expected


if __name__ == "__main__":
    for surface, describe in SURFACES.items():
        snapshot = json.dumps(describe(), indent=1, sort_keys=True)
        (SNAPSHOT_DIRECTORY / f"{surface}.json").write_text(snapshot + "\n")
