"""Benchmarks of `clipserve embed` and of the host's CPU time per image."""
