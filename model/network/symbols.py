"""The line tower's output symbols, and the layout of its features."""

DIGITS = "0123456789"
PUNCTUATION = "-.,:/"
LETTER = "?"  # any character that cannot be part of a number
BLANK = " "  # the CTC blank: no symbol is centred on this timestep
LEARNED_SYMBOLS = PUNCTUATION + LETTER + BLANK  # have learned embeddings; digits use their prompts
SYMBOLS = DIGITS + LEARNED_SYMBOLS
BOX_EDGES = 4  # left, top, right, bottom: offsets from the timestep's centre, in line heights
LOGIT_SCALE = 20.0
