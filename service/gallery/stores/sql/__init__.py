"""Statement helpers and the filter compiler, which both stores share."""
