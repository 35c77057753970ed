"""The gallery's default model, and what each access mode may change in a gallery."""

import logging
import sys
from contextlib import closing
from pathlib import Path
from typing import Literal

from model.errors import ClipserveError
from model.runtime import find_model
from model.utils.printable import to_printable
from service.gallery.stores.factory import open_for_reading, open_store
from service.gallery.stores.migrations import UpgradePolicy
from service.gallery.stores.store import Store
from service.settings import Settings, normalize_model_source
from service.store_location import StoreLocation, locate_store

AccessMode = Literal["index", "query", "library"]  # "library" is Client.local

log = logging.getLogger(__name__)


def prepare_gallery(settings: Settings, access_mode: AccessMode) -> Settings:
    """Prepare the store for an embedded server, and return the settings to run it with.

    Mode      Creates it   Migrates it     Records `settings.model`   Backfills embeddings
    index     yes          unless in use   yes                        yes
    library   yes          no              if it has no model yet     yes
    query     no           no              no                         no
    """
    location = locate_store(settings)
    with closing(open_for_reading(settings)) as store:
        exists, gallery_model = bool(store.schema_version), store.get_default_model()
        if exists and access_mode != "query" and not (settings.model or gallery_model):
            _check_default_model_matches(store, location)
    if access_mode == "query" and not exists:
        raise ClipserveError(
            f"There is no gallery in {location}. Create one with `clipserve index DIRECTORY`, "
            "or name another with --state-dir."
        )
    model = settings.model or gallery_model
    if not settings.model and model and Path(model).is_absolute() and not Path(model).is_dir():
        raise ClipserveError(
            f"There is no directory {model}, which the gallery records as its model. Copy the "
            "model's directory there, or name it once with `clipserve serve --model DIRECTORY`."
        )
    if access_mode != "library":
        message = f"Using the gallery in {location}, with the model {model or 'digits'}."
        print(to_printable(message), file=sys.stderr)
    if access_mode != "query":
        find_model(model)  # fail on a mistyped name before anything changes

    upgrade: UpgradePolicy = "if unused" if access_mode == "index" else "never"
    records_model = access_mode == "index" or (access_mode == "library" and not gallery_model)
    with closing(open_store(settings, upgrade=upgrade)) as store:
        if settings.model and records_model:
            store.set_default_model(normalize_model_source(settings.model))
    overrides = {"model": model, "warm_up": False, "background_work": access_mode != "query"}
    return settings.model_copy(update=overrides)


def record_served_model(settings: Settings) -> None:
    if not settings.model:  # the default model never replaces the gallery's
        return
    try:
        with closing(open_store(settings)) as store:
            store.set_default_model(normalize_model_source(settings.model))
    except ClipserveError as error:  # a full disk must not prevent serving
        log.warning("Could not record %s as the gallery's model: %s", settings.model, error)


def _check_default_model_matches(store: Store, location: StoreLocation) -> None:
    """Reject the default model for an older gallery whose vectors are mostly another model's."""
    counts = store.get_vector_counts()
    if counts.get(find_model(None).fingerprint, 0) < max(counts.values(), default=0):
        raise ClipserveError(
            f"The gallery in {location} does not record which model embedded it. "
            "Name that model once with --model, or give --model digits."
        )
