"""Creates the store that the settings specify."""

from model.errors import ClipserveError
from service.gallery.stores.migrations import UpgradePolicy
from service.gallery.stores.sqlite import SqliteStore
from service.gallery.stores.store import Store
from service.settings import Settings


def open_store(
    settings: Settings, fingerprint: str = "", dim: int = 0, *, upgrade: UpgradePolicy = "always"
) -> Store:
    """Create or migrate the store, and prepare it for the vectors of `fingerprint`, if given."""
    store = _create_store(settings, fingerprint, dim)
    store.prepare(upgrade)
    return store


def open_for_reading(settings: Settings) -> Store:
    """Open the store read-only and unmigrated. Most queries require the current format."""
    store = _create_store(settings, "", 0)
    store.prepare_to_read()
    return store


def _create_store(settings: Settings, fingerprint: str, dim: int) -> Store:
    if not settings.database_url:
        return SqliteStore(settings.state_dir, fingerprint, dim)
    try:
        from service.gallery.stores.postgres import PostgresStore
    except ImportError as error:
        raise ClipserveError(
            "PostgreSQL needs an extra: pip install '.[postgres]' in the clone"
        ) from error
    return PostgresStore(settings.database_url, fingerprint, dim)
