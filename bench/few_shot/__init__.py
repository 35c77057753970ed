"""Benchmarks of few-shot classification and tagging."""
