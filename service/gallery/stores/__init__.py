"""The gallery's persistence in SQLite or PostgreSQL. All SQL is in this package."""
