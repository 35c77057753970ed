"""Benchmarks of /read, and the script that fits its calibrator."""
