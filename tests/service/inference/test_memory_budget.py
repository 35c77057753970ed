import asyncio

import pytest
from PIL import Image

from model.images.decode import ImageLimits
from service.errors import ApiError
from service.http.admission import InFlightUsage, Reservation
from service.inference.decode_pool import DecodePool
from service.inference.memory_budget import OCR_BYTES, MemoryBudget
from service.settings import Limits
from tests.tiny import encode_image

MIB = 1 << 20


@pytest.fixture
def budget():
    """A budget with 30 MiB for requests once OCR is loaded."""
    budget = MemoryBudget()
    budget.available_bytes = OCR_BYTES + 30 * MIB
    return budget


def receive_body(budget, byte_count):
    reservation = Reservation(InFlightUsage(Limits(), budget))
    reservation.add(byte_count)
    return reservation


def decode_image(budget, side):
    pool, data = DecodePool(ImageLimits(), 1, budget), encode_image(Image.new("RGB", (side, side)))
    return asyncio.run(pool.run(data, lambda image: image.width))


def get_rejection_status(function, *arguments):
    with pytest.raises(ApiError) as rejection:
        function(*arguments)
    return rejection.value.status


def test_ocr_loads_only_once_large_requests_have_ended(budget):
    reservation = receive_body(budget, 100 * MIB)
    assert get_rejection_status(budget.reserve_for_ocr) == 429
    assert decode_image(budget, 3000) == 3000
    reservation.release()
    budget.reserve_for_ocr()
    budget.reserve_for_ocr()  # later pages reserve nothing more
    receive_body(budget, 20 * MIB)


def test_bodies_and_decoded_images_share_what_ocr_leaves(budget):
    budget.reserve_for_ocr()
    reservation = receive_body(budget, 18 * MIB)
    assert get_rejection_status(receive_body, budget, 10 * MIB) == 429
    assert get_rejection_status(decode_image, budget, 1500) == 429
    reservation.release()
    assert decode_image(budget, 1500) == decode_image(budget, 1500) == 1500


def test_request_that_can_never_fit_beside_ocr_gets_a_503(budget):
    budget.reserve_for_ocr()
    assert get_rejection_status(receive_body, budget, 100 * MIB) == 503
    assert get_rejection_status(decode_image, budget, 3000) == 503


def test_worker_with_too_little_memory_for_ocr_gets_a_503(budget):
    budget.set_worker_memory(OCR_BYTES)  # this process already uses some of it
    assert get_rejection_status(budget.reserve_for_ocr) == 503
    assert decode_image(budget, 3000) == 3000
