import platform

import psutil
import pytest

from service.inference.allocator import release_free_memory

BLOCK_BYTES, BLOCK_COUNT = 64 << 10, 1000  # below glibc's lowest mmap threshold


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="malloc_trim is specific to glibc")
def test_free_memory_in_a_fragmented_heap_is_released():
    blocks = [b"x" * BLOCK_BYTES for _ in range(2 * BLOCK_COUNT)]
    del blocks[::2]
    resident_bytes = psutil.Process().memory_info().rss
    release_free_memory()
    released_bytes = resident_bytes - psutil.Process().memory_info().rss
    assert released_bytes > BLOCK_COUNT * BLOCK_BYTES / 2
