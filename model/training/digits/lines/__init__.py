"""Synthetic text lines, on which the digits model's line tower is trained."""
