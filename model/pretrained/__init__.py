"""Imports upstream checkpoints. Each format has one module, listed in `importer.FORMATS`."""
