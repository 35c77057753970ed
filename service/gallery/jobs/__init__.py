"""The background jobs of the gallery, and the threads that run blocking store calls."""
