"""In-memory vector indexes for the SQLite store and the samples."""
