"""The FastAPI app and the command line."""

__version__ = "0.4.0"  # here, so that a checkout runs without being installed
