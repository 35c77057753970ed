"""The gallery: images stored in SQLite and searched in memory, or both in PostgreSQL."""
