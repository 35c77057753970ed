"""The data types of the gallery, with their parsing and validation."""
