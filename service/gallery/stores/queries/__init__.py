"""Queries by subject. Each runs on either store."""
