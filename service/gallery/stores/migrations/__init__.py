"""The migrations from each gallery format to the next. A new store runs them all."""

from pathlib import Path
from typing import Literal

from model.errors import ClipserveError
from service.gallery.stores.migrations import backfills
from service.gallery.stores.sql.rows import Connection

FORMAT_VERSION = 4

# When a store of an older format is migrated.
UpgradePolicy = Literal["always", "if unused", "never"]


def check_format_supported(version: int, location: object) -> None:
    if version > FORMAT_VERSION:
        raise ClipserveError(
            f"The gallery in {location} has format {version}, and this clipserve reads up to "
            f"{FORMAT_VERSION}. It is untouched. Upgrade clipserve."
        )


def read_migration_script(dialect: Literal["sqlite", "postgres"], version: int) -> str:
    """Return the SQL that upgrades a store from `version`, which is 0 for an empty store."""
    steps = range(version + 1, FORMAT_VERSION + 1)
    return "".join(Path(__file__).with_name(f"{dialect}-{n}.sql").read_text() for n in steps)


def finish_migration(db: Connection, version: int) -> None:
    """Run the data migrations that need Python, after the script and in its transaction."""
    if version < 3:
        backfills.backfill_format_3(db)  # which also writes the current index terms
    elif version < 4:
        backfills.rebuild_index_terms(db)


def create_upgrade_required_error(location: object, upgrade: UpgradePolicy) -> ClipserveError:
    if upgrade == "if unused":
        return ClipserveError(
            f"The gallery in {location} has an older format and is in use, so it is untouched. "
            "Stop the service that uses it first."
        )
    return ClipserveError(
        f"The gallery in {location} has an older format, and is untouched. `clipserve index` or "
        "`clipserve serve` upgrades it, after which older releases cannot open it."
    )
