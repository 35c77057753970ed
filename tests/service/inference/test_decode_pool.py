import asyncio
import threading
from unittest.mock import Mock

import pytest
from PIL import Image

from model.images.decode import ImageLimits
from service.inference import decode_pool
from service.inference.decode_pool import DecodePool
from tests.tiny import encode_image


def make_blank_png(side):
    return encode_image(Image.new("1", (side, side)))


def test_huge_images_run_serially_and_do_not_block_smaller_ones():
    pool = DecodePool(ImageLimits(max_decode_bytes=20_000_000), threads=2)
    release, started_widths = threading.Event(), []

    def block_until_released(image):
        started_widths.append(image.width)
        assert release.wait(60)
        return image.width

    async def run_requests():
        huge_requests = asyncio.gather(
            *(pool.run(make_blank_png(2000), block_until_released) for _ in range(3))
        )
        while not started_widths:
            await asyncio.sleep(0.01)
        for side in (28, 200, 1000):
            assert await pool.run(make_blank_png(side), lambda image: image.width) == side
        assert started_widths == [2000]
        release.set()
        assert await huge_requests == [2000] * 3

    asyncio.run(run_requests())


@pytest.mark.parametrize("side", [28, 500])
def test_a_small_file_is_opened_once(side, monkeypatch):
    monkeypatch.setattr(decode_pool, "open_image", spy := Mock(wraps=decode_pool.open_image))
    pool = DecodePool(ImageLimits(), threads=1)
    source = pool.open_if_small(make_blank_png(side))
    assert asyncio.run(pool.run(source, lambda image: image.width)) == side
    assert spy.call_count == 1
