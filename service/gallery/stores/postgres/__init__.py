"""The PostgreSQL store. Importing it requires the `postgres` extra."""

from service.gallery.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
