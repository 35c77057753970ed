"""`clipserve eval`: metrics, predictions and plots of a model on a test set."""
