"""Synthetic test images: printed numbers, and real handwritten digits on generated backgrounds.

The functions that generate a crop, a scene or a form return the encoded image and its label.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from bench.digit_probes import encode_image
from bench.ocr.probes import load_tile, split_halves

HANDWRITTEN_SETS = ("canvas", "paper-crops", "transparent", "usps")
NON_TEXT_FONTS = ("Math", "Symbol", "D050000L", "DSEG", "Emoji")
FOREGROUND_COLORS = ((20, 20, 25), (30, 40, 130), (170, 30, 40), (90, 90, 95))
CAPTIONS = (
    "Total due", "Deposit", "Net amount", "Rent", "Balance", "Tax paid", "Shipping", "Discount",
    "Hours worked", "Meter reading", "Quantity", "Insurance", "Travel costs", "Amount in figures",
)  # fmt: skip
PROSE = (
    "Please write clearly in dark ink, and keep a copy of this form for your own records.",
    "Claims that arrive without their receipts will be returned to the sender unpaid.",
    "I declare that the amounts given here are true and complete, to the best of my knowledge.",
    "Our office will look into any question about this statement as soon as it is able to.",
)


def list_text_fonts(directory: Path):
    files = sorted(directory.rglob("*.[ot]tf"))
    return [file for file in files if not any(word in file.name for word in NON_TEXT_FONTS)]


def load_digit_glyphs(directory: Path, half: int):
    """Return each digit's tightly cropped foreground masks, from the files of one `half`."""
    glyphs = [[] for _ in range(10)]
    for name in HANDWRITTEN_SETS:
        for file, label in split_halves(directory / name)[half][::2]:
            gray = np.asarray(load_tile(file).convert("L"), np.float32)
            border = np.median([gray[0], gray[-1]])
            foreground = np.abs(gray - (gray.max() if border > gray.mean() else gray.min()))
            foreground = (
                (340 * (foreground / foreground.max() - 0.25)).clip(0, 255).astype(np.uint8)
            )
            left, top, width, height = cv2.boundingRect((foreground > 80).astype(np.uint8))
            glyphs[int(label)].append(foreground[top : top + height, left : left + width])
    return glyphs


def compose_number(text, glyphs, rng, height=48):
    """Return a foreground mask of `text`. Each 1 is narrow, and adjacent digits often touch."""
    line, left = np.zeros((2 * height, 2 * height * len(text)), np.uint8), height // 4
    for digit in map(int, text):
        foreground = glyphs[digit][rng.integers(len(glyphs[digit]))]
        glyph_height = round(height * rng.uniform(0.88, 1.05))
        glyph_width = min(
            glyph_height * foreground.shape[1] / len(foreground),
            glyph_height * (0.3 if digit == 1 else 0.9),
        )
        foreground = cv2.resize(
            foreground, (max(round(glyph_width), 3), glyph_height), interpolation=cv2.INTER_AREA
        )
        top = height // 2 + round(height * rng.uniform(-0.06, 0.06))
        area = line[top : top + glyph_height, left : left + foreground.shape[1]]
        np.maximum(area, foreground, out=area)
        left += foreground.shape[1] + round(height * rng.uniform(-0.03, 0.25))
    return Image.fromarray(line).crop(Image.fromarray(line).getbbox())


def add_underline(foreground, rng):
    canvas = Image.new("L", (foreground.width + 12, foreground.height + 12))
    canvas.paste(foreground, (6, 0))
    end_ys = foreground.height + rng.integers(1, 10, 2)
    ImageDraw.Draw(canvas).line((0, end_ys[0], canvas.width, end_ys[1]), 255, 3)
    return canvas


def generate_short_number(glyphs, rng, low, high):
    """Return a mask and its text. Half of the values are under 21, as most grades and days are."""
    text = str(rng.integers(low, 21 if rng.random() < 0.5 else high))
    foreground = compose_number(text, glyphs, rng)
    return add_underline(foreground, rng) if rng.random() < 0.2 else foreground, text


def generate_tight_crop(glyphs, rng, low=0):
    foreground, text = generate_short_number(glyphs, rng, low, 100)
    foreground = _resize_to_height(foreground, rng.integers(20, 70))
    x_margin, y_margin = (round(foreground.height * rng.choice((0, 0.05, 0.15))) for _ in range(2))
    canvas = Image.new(
        "RGB",
        (foreground.width + 2 * x_margin, foreground.height + 2 * y_margin),
        _sample_background_color(rng),
    )
    canvas.paste(
        FOREGROUND_COLORS[rng.integers(len(FOREGROUND_COLORS))], (x_margin, y_margin), foreground
    )
    return encode_image(canvas), text


def generate_margin_scene(glyphs, rng):
    """Draw a small number on the corner of a ruled page. Half have a dark scanner border."""
    foreground, text = generate_short_number(glyphs, rng, 10, 400)
    width, height = (int(side) for side in rng.integers((120, 160), (420, 520)))
    foreground = _resize_to_height(foreground, min(rng.integers(16, 44), width // 6))
    canvas = Image.new("RGB", (width, height), _sample_background_color(rng))
    draw = ImageDraw.Draw(canvas)
    for y in range(rng.integers(30), height, rng.integers(30, 60)) if rng.random() < 0.6 else ():
        draw.line((0, y, width, y), (185, 195, 215))
    draw.line((0.92 * width, 0, 0.92 * width, height), (200, 130, 130), 2)
    if rng.random() < 0.5:
        draw.rectangle((0, 0, rng.uniform(0.05, 0.25) * width, height), (15, 15, 15))
    corner = rng.uniform(
        (0.3 * width, 8), (0.9 * width - foreground.width, height - foreground.height - 8)
    )
    canvas.paste(
        FOREGROUND_COLORS[rng.integers(len(FOREGROUND_COLORS))], tuple(map(int, corner)), foreground
    )
    return encode_image(canvas, "JPEG", quality=85), text


def generate_number_text(rng):
    value, percentage = 10 ** rng.uniform(0, 6), rng.uniform(0, 100)
    amount = rng.choice(("{:.0f}", "{:.2f}", "{:,.2f}", "{:,.0f}")).format(value)
    day, month, year = rng.integers((1, 1, 1990), (29, 13, 2040))
    hours, minutes = rng.integers((24, 60))
    formats = (
        (amount, amount.translate(str.maketrans(".,", ",."))),
        (f"-{amount}", f"+{amount}", f"{amount}-"),
        (f"({amount})",),
        (f"{percentage:.0f}%", f"{percentage:.1f}%", f"-{percentage:.2f}%"),
        (f"{day}/{month}/{year}", f"{day:02}.{month:02}.{year}", f"{year}-{month:02}-{day:02}"),
        (f"{hours}:{minutes:02}", f"{hours:02}:{minutes:02}:{day:02}"),
        (f".{day}", f"-.{month}", f"{month}/{month + day}"),
    )
    return str(rng.choice(formats[rng.integers(len(formats))]))


def generate_printed_crop(fonts, rng):
    text, size = generate_number_text(rng), int(rng.integers(18, 64))
    font = ImageFont.truetype(fonts[rng.integers(len(fonts))], size)
    left, top, right, bottom = font.getbbox(text)
    x_margin, y_margin = (round(size * fraction) for fraction in rng.uniform(0.15, (1, 0.7)))
    canvas = Image.new(
        "RGB",
        (right - left + 2 * x_margin, bottom - top + 2 * y_margin),
        _sample_background_color(rng),
    )
    ImageDraw.Draw(canvas).text(
        (x_margin - left, y_margin - top), text, FOREGROUND_COLORS[rng.integers(2)], font
    )
    canvas = canvas.filter(ImageFilter.GaussianBlur(rng.uniform(0, size / 50)))
    return encode_image(canvas, "JPEG", quality=85), text


def generate_form(amounts, fonts, rng):
    """Draw an A4 form at 150 dpi. Its label maps each field's caption to the field's text.

    `amounts` are up to eight (path, text) pairs of handwritten numbers.
    """
    page = Image.new("L", (1240, 1754), 255)
    draw, font_path = ImageDraw.Draw(page), fonts[rng.integers(len(fonts))]
    draw.text((90, 80), "Statement of expenses", 0, ImageFont.truetype(font_path, 44))
    font = ImageFont.truetype(font_path, int(rng.integers(20, 28)))
    for row, top in enumerate((170, 205, 240, 275, 1480, 1515, 1550, 1585)):
        draw.text((90, top), PROSE[row % len(PROSE)], 0, ImageFont.truetype(font_path, 21))
    is_caption_above, has_boxes, fields = rng.random() < 0.5, rng.random() < 0.5, {}
    for index, caption in enumerate(rng.permutation(CAPTIONS)[: len(amounts)].tolist()):
        file, fields[caption] = amounts[index]
        if is_caption_above:
            left, top = 90 + 560 * (index % 2), 420 + 250 * (index // 2)
            draw.text((left, top - 12), caption, 0, font, "ld")
        else:
            left, top = 440, 360 + 135 * index
            draw.text((90, top + 45), f"{caption}:", 0, font, "lm")
        with Image.open(file) as image:
            amount = _resize_to_height(image.convert("L"), rng.integers(55, 80))
        if rng.random() < 0.5:  # remove the background of the cheque
            amount = amount.point(255 * np.minimum(np.arange(256) / np.median(amount), 1))
        page.paste(amount, (left + int(rng.integers(10, 50)), top + 6))
        draw.rectangle((left, top if has_boxes else top + 89, left + 440, top + 90), None, 0, 2)
    page = page.rotate(rng.normal(0, 0.7), Image.Resampling.BICUBIC, fillcolor=255)
    return encode_image(page, "JPEG", quality=85), fields


def _resize_to_height(image, height):
    width = max(round(image.width * height / image.height), 1)
    return image.resize((width, int(height)), Image.Resampling.LANCZOS)


def _sample_background_color(rng):
    return tuple((rng.integers(215, 256) - rng.integers(0, 12, 3)).tolist())
