"""Loads the model that the settings name. This module does not import the web framework."""

from pathlib import Path

from model.runtime import Model, load_model
from service.settings import Settings


def load_configured_model(settings: Settings, directory: Path | None = None) -> Model:
    """`directory` is where the supervisor has resolved or copied `settings.model` to."""
    source = directory or settings.model
    return load_model(
        source, settings.device, settings.engine, settings.threads, settings.precision
    )
