"""The image sets of the OCR benchmark. Half 0 has the even-numbered files and seed 0."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.ocr import probes, scenes

# The labels of these sets omit separators, so only the digits are compared.
DIGITS_ONLY_SETS = ("cheques", "forms")


class Receipt(NamedTuple):
    lines: list[tuple[tuple[int, int, int, int], str]]  # each line's box and transcript
    total: str


class Case(NamedTuple):
    half: int
    data: bytes
    expected: str | dict[str, str] | Receipt  # a text, a text for each caption, or a transcript


def load_receipts(directory: Path, half: int):
    for row in csv.DictReader((directory / "totals.csv").read_text().splitlines()):
        path, lines = directory / row["file"], []
        if int(path.stem) % 2 == half:
            for line in filter(None, path.with_suffix(".csv").read_text().splitlines()):
                *coordinates, text = line.split(",", 8)
                corners = np.reshape(list(map(int, coordinates)), (4, 2))
                lines.append(((*corners.min(0).tolist(), *corners.max(0).tolist()), text))
            yield path.read_bytes(), Receipt(lines, row["total"])


def create_loaders(data_directory: Path, font_directory: Path):
    """Return, for each set's name, a function from a half to its cases."""
    fonts = scenes.list_text_fonts(font_directory)
    load_digits = cache(lambda half: scenes.load_digit_glyphs(data_directory / "digits", half))

    def load_files(name, half):
        return [
            (path.read_bytes(), text)
            for path, text in probes.split_halves(data_directory / name)[half]
        ]

    def generate(count, half, generate_case, resources):
        rng = np.random.default_rng(half)
        return [generate_case(resources, rng) for _ in range(count)]

    def generate_rows(half):
        directories = sorted(
            path for path in (data_directory / "digits").iterdir() if path.is_dir()
        )
        return [
            row
            for path in directories
            for row in probes.compose_rows(probes.split_halves(path)[half], 4)
        ]

    def generate_forms(half):
        amounts, rng = (
            probes.split_halves(data_directory / "numbers/cheques")[half],
            np.random.default_rng(half),
        )
        return [
            scenes.generate_form(amounts[start : start + 8], fonts, rng)
            for start in range(0, 48, 8)
        ]

    def load_letters(half):
        """Return the handwritten letters that resemble no digit."""
        files = load_files("non-digits/letters", half)
        return [(data, "") for data, letter in files if letter.upper() not in "BDGILOQSZ"][::4]

    loaders = {
        "cheques": lambda half: load_files("numbers/cheques", half),
        "displays": lambda half: load_files("numbers/meters", half),
        "tight crops": lambda half: generate(
            120, half, scenes.generate_tight_crop, load_digits(half)
        ),
        "rows": generate_rows,
        "print": lambda half: generate(150, half, scenes.generate_printed_crop, fonts),
        "letters": load_letters,
        "margins": lambda half: generate(50, half, scenes.generate_margin_scene, load_digits(half)),
        "forms": generate_forms,
        "receipts": lambda half: load_receipts(data_directory / "receipts", half),
    }
    return {
        name: lambda half, load=load: [Case(half, *case) for case in load(half)]
        for name, load in loaders.items()
    }
