"""The claims of the shipped model's model card. bench/digits.py measures them on real data."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from model.artifact.samples import read_samples
from model.images.decode import open_image
from model.runtime import load_model
from model.training.digits.attributes import measure_attributes
from tests.digits import load_sample_digits
from tests.tiny import encode_image
from weights import DIGITS


def embed(model, inputs):
    return model.encode_images(
        [model.preprocess_image(open_image(encode_image(image))) for image in inputs]
    )


def classify(model, inputs, labels=tuple("0123456789")):
    scores = model.create_label_set(labels, "{}").score(embed(model, inputs))
    return [labels[best] for best in scores.similarity.argmax(1)], scores.confident.tolist()


def find_top_five(model, text):
    vectors = np.stack([sample.vector for sample in read_samples(DIGITS)])
    return np.argsort(-vectors @ model.encode_texts([text])[0][0])[:5]


def render_text(text):
    page = Image.new("RGB", (300, 200), "ivory")
    ImageDraw.Draw(page).text((130, 90), text, "navy", ImageFont.load_default(90), "mm")
    return page


def test_artifact_is_small_and_its_samples_are_balanced_and_current(digits_model):
    images, digits = load_sample_digits()
    assert sum(file.stat().st_size for file in DIGITS.iterdir()) < 8_000_000
    assert np.bincount(digits).tolist() == [100] * 10
    stored = [sample.vector for sample in read_samples(DIGITS)]
    assert np.vecdot(embed(digits_model, map(Image.fromarray, images)), stored).min() > 0.999
    fp32_model = load_model(device="cpu", threads=1, precision="fp32")
    np.testing.assert_allclose(embed(fp32_model, map(Image.fromarray, images)), stored, atol=5e-3)


def test_printed_digits_are_classified(digits_model):
    assert classify(digits_model, map(render_text, "0123456789")) == (
        list("0123456789"),
        [True] * 10,
    )


def test_non_digits_are_not_confident(digits_model):
    noise = np.random.default_rng(0).integers(0, 256, (90, 90), np.uint8)
    zigzag = np.random.default_rng(0).integers(10, 190, (1, 25, 2), np.int32)
    scribble = cv2.polylines(np.zeros((200, 200), np.uint8), zigzag, False, 255, 3)
    inputs = [*map(render_text, ("", "42", "2027", "W")), *map(Image.fromarray, (noise, scribble))]
    assert classify(digits_model, inputs)[1] == [False] * 6


def test_letters_and_signed_digits_are_not_confident(digits_model):
    texts = [*"CUeAEFHKPRTXYhn+", "-5", "17"]
    confident = classify(digits_model, map(render_text, texts))[1]
    assert [text for text, is_confident in zip(texts, confident, strict=True) if is_confident] == []


def test_rotated_digit_is_correct_or_not_confident(digits_model):
    images, digits = (array[:300] for array in load_sample_digits())
    labels, confident = classify(
        digits_model, (Image.fromarray(np.rot90(image)) for image in images)
    )
    assert np.mean(np.array(confident) & (labels != digits.astype(str))) < 0.03


def test_a_seven_segment_6_needs_no_top_bar(digits_model):
    display = np.full((140, 100), 200, np.uint8)
    for left, top in ((25, 24), (25, 74), (67, 74)):
        display[top : top + 42, left : left + 8] = 30
    display[66:74, 33:67] = display[114:122, 33:67] = 30
    assert classify(digits_model, [Image.fromarray(display)])[0] == ["6"]


@pytest.mark.parametrize("colours", [("blue", "yellow"), ("yellow", "blue"), ("red", "green")])
def test_any_two_colours_are_classified(digits_model, colours):
    images, digits = (array[:100] for array in load_sample_digits())
    inputs = (
        ImageOps.colorize(Image.fromarray(image).resize((112, 112)), *colours) for image in images
    )
    assert np.mean(classify(digits_model, inputs)[0] == digits.astype(str)) >= 0.98


@pytest.mark.parametrize(
    ("labels", "best", "confident"),
    [
        (("even", "odd"), "odd", True),
        (("Seven",), "Seven", True),
        (("3",), "3", False),
        (("cat",), "cat", False),
        (("17",), "17", False),
    ],
)
def test_confident_means_that_the_top_label_applies(digits_model, labels, best, confident):
    assert classify(digits_model, [render_text("7")], labels) == ([best], [confident])


@pytest.mark.parametrize(
    "text",
    [
        "7",
        "Seven",
        "a handwritten seven",
        "find me the number 7 please",
        "七",
        "数字7",
        "zorp 7 wibble",
    ],
)
def test_text_queries_retrieve_sevens(digits_model, text):
    assert load_sample_digits()[1][find_top_five(digits_model, text)].tolist() == [7] * 5


def test_attribute_query_retrieves_matching_style(digits_model):
    import torch

    images, digits = load_sample_digits()
    attributes = measure_attributes(torch.from_numpy(images)).numpy()[:, :2]
    rows = find_top_five(digits_model, "a thick 2 leaning right")
    assert digits[rows].tolist() == [2] * 5
    assert (attributes[rows] > np.median(attributes[digits == 2], axis=0)).all()


@pytest.mark.parametrize(
    ("query", "expected"), [("seven", True), ("a thick 2", True), ("zebra", False), ("", False)]
)
def test_query_vocabulary_is_that_of_the_training_captions(digits_model, query, expected):
    (embedding,), _ = digits_model.encode_texts([query])
    assert digits_model.is_query_in_vocabulary(query.split(), embedding) is expected
