"""Creates and migrates the gallery's tables in PostgreSQL, and a partition for each model."""

import re
from typing import Any

import psycopg

from model.errors import ClipserveError
from service.gallery.stores.migrations import (
    FORMAT_VERSION,
    UpgradePolicy,
    check_format_supported,
    create_upgrade_required_error,
    finish_migration,
    read_migration_script,
)

MAX_DIM = 2000  # of a vector that pgvector can index
MIN_PGVECTOR = (0, 8)  # the first version with iterative index scans
SETUP_LOCK = 0x636C6970  # an advisory lock


class SetupError(ClipserveError):
    """The database is reachable, but cannot store the gallery."""


def check_dim(dim: int) -> None:
    if dim > MAX_DIM:
        raise SetupError(
            f"pgvector indexes up to {MAX_DIM:,} dimensions, and this model has {dim:,}. "
            "Unset CLIPSERVE_DATABASE_URL, or serve another model."
        )


def get_partition_name(fingerprint: str) -> str:
    """Return the name of the table with the model's vectors."""
    if not re.fullmatch(r"[0-9a-f]{1,32}", fingerprint):
        raise SetupError(f"{fingerprint!r} is not a model's fingerprint.")
    return f"gallery_vectors_{fingerprint}"


def set_up(db: psycopg.Connection[Any], fingerprint: str, dim: int, upgrade: UpgradePolicy) -> None:
    """Run atomically, in one process at a time. An empty `fingerprint` creates no partition."""
    try:
        with db.transaction():
            db.execute("SELECT pg_advisory_xact_lock(?, 0)", [SETUP_LOCK])
            _check_pgvector(db)
            _migrate(db, upgrade)
            if fingerprint and not _has_table(db, get_partition_name(fingerprint)):
                db.execute(_build_partition_sql(fingerprint, dim))
    except (psycopg.ProgrammingError, psycopg.NotSupportedError) as error:
        raise SetupError(
            f"Cannot set up the gallery in PostgreSQL ({error.diag.message_primary}). It needs "
            "pgvector 0.8 or later, `CREATE EXTENSION vector`, and the right to create and alter "
            "its tables."
        ) from None
    except ClipserveError as error:
        raise SetupError(str(error)) from None


def _check_pgvector(db: psycopg.Connection[Any]) -> None:
    for (version,) in db.execute(
        "SELECT coalesce(installed_version, default_version) FROM pg_available_extensions"
        " WHERE name = 'vector'"
    ):
        if tuple(map(int, re.findall(r"\d+", version))) < MIN_PGVECTOR:
            raise SetupError(
                f"The database has pgvector {version}, and the gallery needs 0.8 or later. "
                "Install a newer one, then run `ALTER EXTENSION vector UPDATE` in the database."
            )


def read_format(db: psycopg.Connection[Any]) -> int:
    """Return the gallery's format, or 0 if there is no gallery."""
    if not _has_table(db, "gallery_format"):
        return 0
    [(version,)] = db.execute("SELECT version FROM gallery_format")
    check_format_supported(version, "PostgreSQL")
    return int(version)


def _migrate(db: psycopg.Connection[Any], upgrade: UpgradePolicy) -> None:
    if (version := read_format(db)) == FORMAT_VERSION:
        return
    if version and (upgrade == "never" or (upgrade == "if unused" and _is_in_use(db))):
        raise create_upgrade_required_error("PostgreSQL", upgrade)
    db.execute(read_migration_script("postgres", version))
    finish_migration(db, version)
    db.execute("DELETE FROM gallery_format")
    db.execute("INSERT INTO gallery_format VALUES (?)", [FORMAT_VERSION])


def _is_in_use(db: psycopg.Connection[Any]) -> bool:
    """Return whether another clipserve process is connected and not waiting for SETUP_LOCK."""
    # Lets a starting process reach the lock.
    db.execute("SELECT pg_sleep(0.5), pg_stat_clear_snapshot()")
    others = db.execute(
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()"
        " AND application_name IN ('clipserve', current_setting('application_name'))"
        " AND pid <> pg_backend_pid() AND wait_event IS DISTINCT FROM 'advisory'"
    )
    return bool(others.fetchall())


def _has_table(db: psycopg.Connection[Any], table: str) -> bool:
    return db.execute("SELECT to_regclass(?)::text", [table]).fetchall() != [(None,)]


def _build_partition_sql(fingerprint: str, dim: int) -> str:
    table, model = get_partition_name(fingerprint), f"'{fingerprint}'"
    return f"""
        LOCK gallery_items IN SHARE ROW EXCLUSIVE MODE;  -- in the writers' lock order
        CREATE TABLE {table} (LIKE gallery_vectors);
        ALTER TABLE gallery_vectors ATTACH PARTITION {table} FOR VALUES IN ({model});
        CREATE INDEX ON {table} USING hnsw ((vector::vector({dim:d})) vector_ip_ops);
        INSERT INTO gallery_counts VALUES ({model}, 0) ON CONFLICT (model) DO UPDATE SET count = 0;
        CREATE CONSTRAINT TRIGGER counted AFTER INSERT OR DELETE ON {table}
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gallery_count({model});
    """
