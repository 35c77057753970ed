import pytest
from PIL import Image

from model.images.decode import ImageLimits
from model.ocr.documents import open_document
from model.ocr.options import parse_filters
from model.ocr.pipeline import OcrPipeline
from model.ocr.response import build_response
from tests.tiny import encode_image


@pytest.fixture(scope="session")
def read_file(digits_model):
    """A function from an image or a file's bytes, and the options, to the response."""
    pipeline = OcrPipeline(digits_model, threads=1)

    def read_file(file, region=None, pattern=None, caption=None):
        data = encode_image(file) if isinstance(file, Image.Image) else file
        document = open_document(data, ImageLimits(), 10)
        filters = parse_filters(region, pattern, caption)
        return build_response(document.sizes, pipeline.read_document(document, filters), filters)

    return read_file
