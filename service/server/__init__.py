"""Server processes: the supervisor and workers of `clipserve serve`, and the embedded server."""
