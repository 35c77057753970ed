"""Generates captions for digits: many phrasings of each meaning, mixed with irrelevant words."""

import random
import string
from typing import NamedTuple

from model.training.digits.attributes import ATTRIBUTES

ENGLISH = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
CHINESE = "零〇 一一壹 二二贰 三三叁 四四肆 五五伍 六六陆 七七柒 八八捌 九九玖".split()  # noqa: SIM905
GROUPS = {"odd": (1, 3, 5, 7, 9), "even": (0, 2, 4, 6, 8)}
CHINESE_GROUPS = {"odd": "奇数", "even": "偶数"}
ANY_DIGIT_WORDS = ("digit", "number", "numeral", "digits", "numbers")

_LEANING = ("leaning {}", "leaning {}", "slanted {}", "tilted {}", "leans to the {}", "{}-leaning")
ATTRIBUTE_WORDS = {
    "thin": ("thin", "thin", "fine", "thinner", "thinly written", "light"),
    "thick": ("thick", "thick", "bold", "heavy", "fat", "thicker"),
    "narrow": ("narrow", "narrow", "slim", "narrower"),
    "wide": ("wide", "wide", "broad", "wider"),
    "left": tuple(form.format("left") for form in (*_LEANING, "slanting {}")),
    "right": (*(form.format("right") for form in (*_LEANING, "slanting {}")), "italic"),
}
TEMPLATES = (
    *["{}"] * 4,
    *("a {}", "an {}", "the {}", "digit {}", "the number {}", "a handwritten {}", "{}.", "{}?"),
    *("a photo of a {}", "an image of the digit {}", 'a picture of the number: "{}"', "{} digit"),
    *("show me a {}", "find {}", "is this a {}?", "{}, please", "a {} written by hand"),
    *("the one that looks like a {}", "which one is a {}", "one with a {}", "a {} right here"),
    *("numeral {} on paper", "search for {}", "i want to see {}", "printed {}", "{} number"),
)
CHINESE_TEMPLATES = ("{}", "数字{}", "手写的{}", "一个{}", "一张{}的图片", "找一下{}", "这是{}吗")
FILLER_WORDS = """
a about all also am an and another any anything are as at be been black blue but by can card could
do does drawing drawn example few for from get give go good has have he hello help here how i if in
ink is it its just kind know let like list look looking make many may me more most much my need new
next nice no none now of off ok on once only or our out own page pen pencil quick red said sample
scan see she shape should sign so some someone something sort such symbol take text than thanks
that the their them then there these they thing think this those time to too try up us use very was
way we what when where white who why will with won work would writing you your
""".split()  # noqa: SIM905
NON_DIGIT_WORDS = """
cat dog car bird tree house person horse letter face flower food blank noise ten eleven twelve
thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty
seventy eighty ninety hundred thousand 十 百 猫 狗
""".split()  # noqa: SIM905


class CaptionMeaning(NamedTuple):
    digits: tuple[int, ...]  # empty for a caption that matches no image
    attribute_signs: tuple[int, ...] = (0, 0, 0)  # for each attribute: -1 low, 1 high, 0 either

    @property
    def is_label(self) -> bool:
        return len(self.digits) == 1 and not any(self.attribute_signs)


def sample_step_captions(rng: random.Random) -> dict[str, CaptionMeaning]:
    """Sample one step's captions: every digit and group, some with attributes, some negatives."""
    subjects = [(digit,) for digit in range(10)]
    meanings = [CaptionMeaning(digits) for digits in (*subjects, *subjects, *GROUPS.values())]
    for digits in (*subjects, *rng.sample([*subjects, *GROUPS.values(), tuple(range(10))], 8)):
        named_attributes = rng.sample(range(3), rng.choice((1, 1, 1, 2, 2, 3)))
        attribute_signs = tuple(
            rng.choice((-1, 1)) * (index in named_attributes) for index in range(3)
        )
        meanings.append(CaptionMeaning(digits, attribute_signs))
    meanings += [CaptionMeaning(())] * 4
    captions = {generate_caption(meaning, rng): meaning for meaning in meanings}
    return captions | {str(digit): CaptionMeaning((digit,)) for digit in rng.sample(range(10), 4)}


def generate_caption(meaning: CaptionMeaning, rng: random.Random) -> str:
    is_chinese = not any(meaning.attribute_signs) and rng.random() < 0.15
    words = [_generate_subject(meaning.digits, is_chinese, rng)]
    for names, sign in rng.sample(list(zip(ATTRIBUTES, meaning.attribute_signs, strict=True)), 3):
        if sign:
            word = rng.choice(ATTRIBUTE_WORDS[names[sign > 0]])
            words.insert(len(words) if rng.random() < (0.7 if " " in word else 0.2) else 0, word)
    if is_chinese:
        before, after = (
            "".join(_sample_chinese_character(rng) for _ in range(rng.choice((0, 0, 1))))
            for _ in "ab"
        )
        return before + rng.choice(CHINESE_TEMPLATES).format(words[0]) + after
    if rng.random() < 0.6:
        words = rng.choice(TEMPLATES).format(" ".join(words)).split(" ", 1)
    # Long captions are rare because a whole step is padded to its longest.
    remaining_words = (60 if rng.random() < 0.002 else 9) - len(" ".join(words).split())
    while (remaining_words := remaining_words - rng.randint(1, 3)) > 0 and (
        remaining_words > 9 or rng.random() < 0.65
    ):
        words.insert(rng.randint(0, len(words)), _generate_filler(rng))
    return " ".join(words)


def _generate_subject(digits: tuple[int, ...], is_chinese: bool, rng: random.Random) -> str:
    if not digits:
        non_digit_subjects = (
            rng.choice(NON_DIGIT_WORDS),
            _generate_filler(rng),
            _generate_filler(rng),
            str(rng.randint(10, 120)),
        )
        return rng.choice(non_digit_subjects)
    if len(digits) == 10:
        return rng.choice(ANY_DIGIT_WORDS)
    if len(digits) > 1:
        group = "odd" if digits[0] % 2 else "even"
        return CHINESE_GROUPS[group] if is_chinese else group
    (digit,) = digits
    if is_chinese:
        return rng.choice((str(digit), rng.choice(CHINESE[digit])))
    plural = "sixes" if digit == 6 else ENGLISH[digit] + "s"
    rare_forms = (
        plural,
        plural,
        f"{digit}s",
        CHINESE[digit][0],
        "nought" if digit == 0 else str(digit),
    )
    return (
        rng.choice((str(digit), ENGLISH[digit])) if rng.random() < 0.8 else rng.choice(rare_forms)
    )


def _generate_filler(rng: random.Random) -> str:
    """Return a common word, or a random one that represents words unseen in training."""
    random_value = rng.random()
    if random_value < 0.45:
        return rng.choice(FILLER_WORDS)
    if random_value < 0.53:
        return rng.choice(string.punctuation + "…—“”¿éñ😀ж")
    first, second = rng.choice(FILLER_WORDS + list(ENGLISH)), rng.choice(FILLER_WORDS)
    letters = "".join(rng.choices(string.ascii_lowercase + "aeioust", k=rng.randint(1, 3)))
    word = rng.choice((first[:-1] + letters, letters + first, first + second[1:] + "e", letters))
    return "the" if word in _RESERVED_WORDS else word


def _sample_chinese_character(rng: random.Random) -> str:
    character = chr(rng.randint(0x4E00, 0x9FA5))
    return "的" if character in "".join(CHINESE) else character


_RESERVED_WORDS = {
    *ENGLISH,
    *(f"{name}s" for name in ENGLISH),
    *GROUPS,
    *(word for forms in ATTRIBUTE_WORDS.values() for word in forms),
    *("sixes", "left", "right"),
}
