"""Limits the freed memory that glibc's allocator retains. It has no effect without glibc."""

import ctypes
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def configure_malloc() -> None:
    """Make glibc release large blocks. Caching them per thread adds a third to peak memory."""
    _call_glibc("mallopt", M_MMAP_THRESHOLD, 8 << 20)
    _call_glibc("mallopt", M_TRIM_THRESHOLD, 16 << 20)


def release_free_memory() -> None:
    """Release the free pages within each heap. `free` releases only those at a heap's end."""
    _call_glibc("malloc_trim", ctypes.c_size_t(0))


def _call_glibc(name: str, *arguments: object) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
