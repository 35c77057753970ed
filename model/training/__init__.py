"""`clipserve train`: data sources, the training loop, checkpoints and calibration."""
