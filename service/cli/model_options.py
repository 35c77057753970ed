"""The options that select a model and its engine. Each defaults to its CLIPSERVE_ variable."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from model.runtime import Model


def add_model_arguments(parser: argparse._ActionsContainer, default: str = "digits") -> None:
    add = parser.add_argument
    add("--model", help=f"a model directory or Hugging Face id (default: {default})")
    add("--device", help="auto (default), cpu, cuda or cuda:N")
    add("--engine", help="auto (default), openvino, torch or cuda-graphs")
    add("--precision", help="auto (default: the fastest that is accurate) or fp32")


def get_model_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("model", "device", "engine", "precision")}


def load_selected_model(arguments: argparse.Namespace, default: str | None = None) -> "Model":
    """Load the model that the flags or variables name, or else `default`."""
    from model.runtime import load_model
    from service.settings import read_settings

    settings = read_settings(**get_model_flags(arguments))
    source = settings.model or default
    return load_model(
        source, settings.device, settings.engine, settings.threads, settings.precision
    )
