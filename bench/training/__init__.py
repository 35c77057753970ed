"""Benchmarks of `clipserve train`."""
