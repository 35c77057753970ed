"""The SQLite store, and the queries that only it needs."""

from service.gallery.stores.sqlite.store import SqliteStore

__all__ = ["SqliteStore"]
