"""Reads documents one page at a time, so that requests interleave and hold one page in memory."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from typing import Any

from PIL import Image

from model.ocr.documents import Document, estimate_open_bytes, open_document
from model.ocr.options import ReadFilters
from model.ocr.pipeline import OcrPipeline, add_context
from model.ocr.response import build_response
from model.runtime import Model
from service.inference.allocator import release_free_memory
from service.inference.decode_pool import DecodePool
from service.inference.disconnect import CancelOnDisconnect
from service.settings import Limits

MAX_CROP_PIXELS = 200_000  # an area up to this size never waits for a page


class SerialExecutor:
    """Only the request that holds `lock` has a decoded page."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.thread = ThreadPoolExecutor(1, "read")


class OcrService:
    def __init__(self, model: Model, decode_pool: DecodePool, limits: Limits, threads: int) -> None:
        self._pipeline = OcrPipeline(model, threads)
        self._decode_pool, self._limits = decode_pool, limits
        self._crop_executor, self._page_executor = SerialExecutor(), SerialExecutor()

    async def read_numbers(
        self, data: bytes, filters: ReadFilters, page: int | None
    ) -> dict[str, Any]:
        """Return the response of /read for `page`, or for all pages if it is None."""
        with CancelOnDisconnect():
            document, results = await self._open_document(data), {}
            for number, area in document.select_areas(filters.region, page).items():
                is_crop = (area.right - area.left) * (area.bottom - area.top) <= MAX_CROP_PIXELS
                executor = self._crop_executor if is_crop else self._page_executor
                area = add_context(document, number, area)
                async with executor.lock:
                    decode_bytes = document.estimate_decode_bytes(number, area)
                    content = await self._decode_pool.run_with_memory_budget(
                        decode_bytes, partial(document.load_page, number, area)
                    )
                    if content.image:  # a text layer alone needs no network
                        self._decode_pool.memory_budget.reserve_for_ocr()
                    future = executor.thread.submit(
                        self._pipeline.read_page, content, filters.region
                    )
                    if content.image and not is_crop:
                        # The cached kernels of each input shape fragment the heap.
                        executor.thread.submit(release_free_memory)
                    del content
                    results[number] = await asyncio.wrap_future(future)
            return await asyncio.to_thread(build_response, document.sizes, results, filters)

    async def render_jpeg(self, data: bytes, page: int) -> bytes:
        document = await self._open_document(data)
        area = document.select_areas(page=page)[page]

        def encode_page() -> bytes:
            file = BytesIO()
            Image.fromarray(document.render(page, area).pixels).save(file, "JPEG", quality=85)
            return file.getvalue()

        return await self._decode_pool.run_with_memory_budget(
            document.estimate_decode_bytes(page, area), encode_page
        )

    async def _open_document(self, data: bytes) -> Document:
        limits = self._limits.image_limits
        job = partial(open_document, data, limits, self._limits.max_pages)
        return await self._decode_pool.run_with_memory_budget(
            estimate_open_bytes(data, limits), job
        )
