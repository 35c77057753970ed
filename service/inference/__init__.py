"""Runs the model for concurrent requests."""
