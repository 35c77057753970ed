"""Measures the gallery. `python -m bench.gallery --help` lists the jobs."""
