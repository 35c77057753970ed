"""`clipserve index`: compare a directory with the server's records of it, and send the difference.

disk.py reads the file system, api.py calls the server, matching.py pairs files with records, and
run.py combines them. Paths are absolute and decoded until api.py sends them.
"""
