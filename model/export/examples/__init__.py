"""Standalone programs that run an export. None of them may import clipserve.

Each is copied into its export's README, and also runs the export for the parity check.
"""
