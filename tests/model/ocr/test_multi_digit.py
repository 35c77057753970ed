import numpy as np
from PIL import Image

from model.ocr.multi_digit import MultiDigitDetector
from tests.digits import load_sample_digits


def compute_confident_masks(model, images):
    """Return which images are confident without the multi-digit detector, and with it."""
    preprocessed = [model.preprocess_image(Image.fromarray(255 - image)) for image in images]
    embeddings = model.encode_images(preprocessed)
    before = model.create_label_set().score(embeddings).confident
    bounds = MultiDigitDetector(model).compute_logit_upper_bounds(preprocessed, embeddings)
    return before, before if bounds is None else before & (bounds >= 0)


def trim_margins(image):
    return image[4:-4, image.max(0) > 100]


def compose_teen_numbers():
    images, digits = load_sample_digits()
    ones = sorted(map(trim_margins, images[digits == 1]), key=lambda image: image.shape[1])[:20]
    gap = np.zeros((20, 1), np.uint8)
    return [np.hstack([ones[index % 20], gap, trim_margins(images[index])]) for index in range(200)]


def test_a_tight_crop_of_a_number_from_10_to_19_is_no_confident_digit(digits_model):
    before, after = compute_confident_masks(digits_model, compose_teen_numbers())
    assert after.mean() < 0.05 < before.mean()


def test_faint_second_digit_is_detected(digits_model):
    images, digits = load_sample_digits()
    ones = images[digits == 1][:, :, 7:-7]
    pairs = [np.hstack([ones[index % 20] // 3, images[index]]) for index in range(150)]
    before, after = compute_confident_masks(digits_model, pairs)
    assert after.sum() < 0.6 * before.sum()


def test_single_digits_stay_confident(digits_model):
    before, after = compute_confident_masks(digits_model, load_sample_digits()[0])
    assert after.sum() >= before.sum() - 2
