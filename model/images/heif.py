"""Detect a truncated HEIF file, whose embedded preview may still decode."""

MAX_BOXES = 64  # a camera writes three or four at the top level


def is_complete(data: bytes) -> bool:
    """Return whether the file ends where its last box does."""
    end = 0
    for _ in range(MAX_BOXES):
        size = int.from_bytes(data[end : end + 4])
        end += int.from_bytes(data[end + 8 : end + 16]) if size == 1 else size
        if end >= len(data):
            break
    return end == len(data)
