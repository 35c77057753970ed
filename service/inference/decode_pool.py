"""Decode tiny images on the event loop, and the others in thread pools by size class.

Separate pools keep large images from delaying small ones, and each has a memory budget.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import TypeGuard, TypeVar, cast

from PIL import Image

from model.images.decode import ImageLimits, open_image
from model.images.memory import DEFAULT_MIN_SIDE, estimate_decoding_bytes
from service.inference.memory_budget import MemoryBudget
from service.settings import Limits

Result = TypeVar("Result")
ImageSource = Image.Image | bytes  # an opened image, or a file that is not opened yet

MAX_INLINE_BYTES, MAX_INLINE_PIXELS = 32 << 10, 128 * 128
SLOW_FORMATS = ("AVIF", "HEIF", "JPEG2000", "PPM")
# Each class's largest image and its budget, as fractions of `max_decode_bytes`. By default the
# first class takes about a megapixel, and the second a phone's photo in any format.
SIZE_CLASSES = ((0.01, 0.05), (0.25, 0.25), (1.0, 1.0))


def get_peak_decoding_bytes(limits: Limits) -> int:
    return int(sum(budget for _, budget in SIZE_CLASSES) * limits.max_decode_bytes)


def is_inline_decodable(source: ImageSource) -> TypeGuard[Image.Image]:
    """Return whether decoding `source` takes less time than a switch to another thread."""
    if isinstance(source, bytes):
        return False
    return source.width * source.height <= MAX_INLINE_PIXELS and source.format not in SLOW_FORMATS


class _SizeClass:
    def __init__(self, max_image_bytes: float, budget_bytes: float, thread_count: int) -> None:
        self.max_image_bytes = max_image_bytes
        self.executor = ThreadPoolExecutor(thread_count, "decode")
        self._free_bytes = budget_bytes
        self._memory_released = threading.Condition()

    @contextmanager
    def reserve_memory(self, byte_count: int) -> Iterator[None]:
        """Block until `byte_count` bytes of the budget are free, and hold them."""
        with self._memory_released:
            self._memory_released.wait_for(lambda: self._free_bytes >= byte_count)
            self._free_bytes -= byte_count
        try:
            yield
        finally:
            with self._memory_released:
                self._free_bytes += byte_count
                self._memory_released.notify_all()


class DecodePool:
    def __init__(
        self, limits: ImageLimits, threads: int, memory_budget: MemoryBudget | None = None
    ) -> None:
        self._limits = limits
        self.memory_budget = memory_budget or MemoryBudget()
        self.thread_count = threads
        max_bytes = limits.max_decode_bytes
        self._size_classes = [
            _SizeClass(largest * max_bytes, budget * max_bytes, threads)
            for largest, budget in SIZE_CLASSES
        ]

    def open_if_small(self, data: bytes) -> ImageSource:
        """Return the opened image if it is small enough to open on the event loop, else `data`."""
        if len(data) > MAX_INLINE_BYTES:
            return data
        image = open_image(data, self._limits)
        # Opening a WebP allocates its canvas, which a queued request must not hold.
        return (
            image
            if estimate_decoding_bytes(image) <= self._size_classes[0].max_image_bytes
            else data
        )

    async def run(
        self,
        source: ImageSource,
        function: Callable[[Image.Image], Result],
        min_side: int = DEFAULT_MIN_SIDE,
    ) -> Result:
        """Apply `function` to the opened image. It may decode the image at up to `min_side`."""
        if isinstance(source, bytes):
            source = self.open_if_small(source)
        if is_inline_decodable(source):
            return function(source)
        run_in_executor = asyncio.get_running_loop().run_in_executor
        size_class: _SizeClass | None = self._size_classes[0]
        while size_class:
            result, size_class = await run_in_executor(
                size_class.executor, self._run_or_reclassify, size_class, source, function, min_side
            )
        return cast(Result, result)

    async def run_with_memory_budget(
        self, required_bytes: int, function: Callable[[], Result]
    ) -> Result:
        """Call `function` in a thread, once its size class has `required_bytes` free."""
        required_bytes = min(required_bytes, self._limits.max_decode_bytes)
        size_class = self._select_size_class(required_bytes)

        def run_within_budget() -> Result:
            with self._reserve_memory(size_class, required_bytes):
                return function()

        return await asyncio.wrap_future(size_class.executor.submit(run_within_budget))

    @contextmanager
    def _reserve_memory(self, size_class: _SizeClass, byte_count: int) -> Iterator[None]:
        """Wait for the size class's budget, but not the worker's, which waiting bodies may fill."""
        with (
            size_class.reserve_memory(byte_count),
            self.memory_budget.reserve_temporarily(byte_count),
        ):
            yield

    def _select_size_class(self, required_bytes: int) -> _SizeClass:
        return next(
            size_class
            for size_class in self._size_classes
            if required_bytes <= size_class.max_image_bytes
        )

    def _run_or_reclassify(
        self,
        size_class: _SizeClass,
        source: ImageSource,
        function: Callable[[Image.Image], Result],
        min_side: int,
    ) -> tuple[Result | None, _SizeClass | None]:
        """Return the result, or else the larger size class that the image's header calls for."""
        image = open_image(source, self._limits) if isinstance(source, bytes) else source
        required_bytes = min(
            estimate_decoding_bytes(image, min_side), self._limits.max_decode_bytes
        )
        if required_bytes > size_class.max_image_bytes:
            return None, self._select_size_class(required_bytes)
        # Closed explicitly, because a traceback would keep the pixels in memory.
        with self._reserve_memory(size_class, required_bytes), closing(image):
            return function(image), None
