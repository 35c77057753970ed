"""Export and import by settings, shared by the commands and by /export and /import."""

from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from typing import Any

from model.errors import ClipserveError
from service.gallery.stores.factory import open_for_reading, open_store
from service.gallery.transfer.exporting import export_gallery
from service.gallery.transfer.importing import import_gallery
from service.gallery.transfer.reader import ExportReader
from service.settings import Settings
from service.store_location import locate_store

IMPORT_OUTCOMES = ("added", "present", "trashed", "differ", "unreadable")


def export_directory(
    settings: Settings, directory: Path, collections: Collection[str], full: bool
) -> dict[str, int]:
    """Return the counts `items`, `trashed` and `without_vector`."""
    with closing(open_for_reading(settings)) as store:
        if not store.schema_version:
            raise ClipserveError(
                f"There is no gallery in {locate_store(settings)}. "
                "Give the service's --url, --state-dir or CLIPSERVE_DATABASE_URL."
            )
        return export_gallery(store, directory, collections, full)._asdict()


def import_directory(
    settings: Settings,
    directory: Path,
    report_skipped: Callable[[str], None] | None = None,
    max_bytes: int | None = None,
) -> dict[str, Any]:
    """Return the fields of the route's `ImportSummary`, except `skipped`."""
    export = ExportReader(directory, settings.image_limits, max_bytes)
    with closing(open_store(settings, upgrade="if unused")) as store:
        counts = import_gallery(store, export, report_skipped)
        model, gallery_model = export.manifest.model, store.get_default_model()
    is_same_model, missing_model = model == gallery_model, None
    if model and Path(model).is_absolute() and not Path(model).is_dir():
        # A collection's export has only the last component of a local model's path.
        missing_model = model if is_same_model else None
        model = Path(model).name
        is_same_model = model == Path(gallery_model or "").name
    return {outcome: counts[outcome] for outcome in IMPORT_OUTCOMES} | {
        "missing": max(0, export.exported_count - export.line_count),
        "other_model": None if is_same_model else model,
        "missing_model": missing_model,
    }
