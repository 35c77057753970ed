"""Checks and times everything that runs on CUDA. docs/gpu.md describes it."""
