"""Generates the text of a synthetic line."""

import random

from model.network.symbols import DIGITS, LETTER

LENGTH_WEIGHTS = {1: 4, 2: 9, 3: 14, 4: 22, 5: 22, 6: 18, 7: 6, 8: 4}
MAX_CHARACTERS = 16


def sample_digit_string(rng: random.Random) -> str:
    (length,) = rng.choices([*LENGTH_WEIGHTS], [*LENGTH_WEIGHTS.values()])
    digits = rng.choices(DIGITS, (3, 4, 3, 3, 3, 3, 3, 3, 3, 3), k=length)
    if length > 1 and rng.random() < 0.15:  # repeated digits are the hardest for CTC
        index = rng.randrange(1, length)
        digits[index] = digits[index - 1]
    return "".join(digits)


def sample_written_number(rng: random.Random) -> str:
    """Return an amount, a code, a date or a time. A space denotes a wider gap."""
    text, random_value = sample_digit_string(rng), rng.random()
    if len(text) > 2 and rng.random() < 0.25:
        text = text[: rng.randint(1, len(text) - 2)].ljust(len(text), "0")
    if random_value < 0.25 and len(text) > 3:
        text = _insert(text, rng.choice("...,, "), 3)
    elif random_value < 0.37 and len(text) > 1:
        text = _insert(text, rng.choice(".,"), rng.randint(1, 2))
    elif random_value < 0.44 and len(text) > 2:
        separator = rng.choice("--:/")
        text = _insert(_insert(text, separator, 4) if len(text) > 4 else text, separator, 2)
    if rng.random() < 0.09:
        text = "-" + text
    if rng.random() < 0.12:
        text += rng.choice((".", ".", "-", ".-", ",", " -", "="))
    return _add_letters(text, rng) if rng.random() < 0.07 else text


def sample_displayed_number(rng: random.Random) -> str:
    text = sample_digit_string(rng)
    if rng.random() < 0.35:
        text = text[rng.randint(1, 3) :].rjust(len(text), "0")
    if len(text) > 1 and (random_value := rng.random()) < 0.5:
        separator, decimals = (
            (":", 2) if random_value < 0.05 else (".", rng.choice((1, 1, 1, 2, 3)))
        )
        text = _insert(text, separator, min(decimals, len(text) - 1))
    return "-" + text if rng.random() < 0.06 else text


def _insert(text: str, separator: str, from_end: int) -> str:
    return text[:-from_end] + separator + text[-from_end:]


def _add_letters(text: str, rng: random.Random) -> str:
    if rng.random() < 0.5:
        return LETTER * rng.choice((1, rng.randint(1, 6)))
    index = rng.choice((0, len(text), rng.randint(0, len(text))))
    return text[:index] + LETTER * rng.randint(1, 2) + text[index:]
