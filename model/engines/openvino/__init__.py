"""The CPU engine: the network exported to OpenVINO."""
