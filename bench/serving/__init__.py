"""clipserve and its peers on the same weights and requests, one after the other."""
