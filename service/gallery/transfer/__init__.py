"""Export a gallery as ordinary files, and import them. layout.py describes the files."""
