"""Single-user latency of each feature: through HTTP, the client, the commands and the web UI."""
