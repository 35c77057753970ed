"""CTC decoding: from a recognizer's probabilities at each timestep to the texts that they spell."""

from collections import defaultdict
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from model.images.arrays import ImageArray
from model.network.symbols import BLANK, SYMBOLS

ALPHABET = SYMBOLS + "+()%"  # the line tower predicts only SYMBOLS
BEAM_WIDTH = 16
PRUNE_THRESHOLD = 2e-4  # of the best path's probability


class CtcOutput(NamedTuple):
    """The output of one recognizer for one text line."""

    probabilities: ImageArray  # [timesteps, symbols], in the order of ALPHABET
    boxes: ImageArray  # [timesteps, 4]: the box in the image of a character at that timestep

    @property
    def center_xs(self) -> ImageArray:
        return np.asarray((self.boxes[:, 0] + self.boxes[:, 2]) / 2)

    def slice(self, left: float, right: float) -> "CtcOutput":
        """Return the timesteps between two x coordinates of the image."""
        indices = np.flatnonzero((left <= self.center_xs) & (self.center_xs <= right))
        timesteps = np.s_[indices[0] : indices[-1] + 1] if len(indices) else np.s_[:0]
        return CtcOutput(self.probabilities[timesteps], self.boxes[timesteps])


class DecodedSymbol(NamedTuple):
    symbol: str
    probability: float
    timestep: int  # at which the probability peaks


def decode_greedy(
    probabilities: ImageArray, alphabet: str | list[str] = ALPHABET
) -> list[DecodedSymbol]:
    """Return one symbol for each run of timesteps that have the same argmax, less the blanks."""
    symbols, previous = list[DecodedSymbol](), BLANK
    for timestep, index in enumerate(probabilities.argmax(1).tolist()):
        decoded = DecodedSymbol(alphabet[index], float(probabilities[timestep, index]), timestep)
        if decoded.symbol not in (BLANK, previous):
            symbols.append(decoded)
        elif decoded.symbol != BLANK and decoded.probability > symbols[-1].probability:
            symbols[-1] = decoded
        previous = decoded.symbol
    return symbols


def decode_beam_search(probabilities: ImageArray) -> dict[str, float]:
    """Return the most probable texts, each with the summed probability of its paths."""
    beam = [(("", BLANK), 1.0)]  # (the text so far, the last timestep's symbol), probability
    for row in probabilities.tolist():
        extended = defaultdict[tuple[str, str], float](float)
        for symbol, probability in zip(ALPHABET, row, strict=False):
            for (text, last), path_probability in beam if probability > PRUNE_THRESHOLD else ():
                if (joint := path_probability * probability) < PRUNE_THRESHOLD * beam[0][1]:
                    break
                extended[text if symbol in (BLANK, last) else text + symbol, symbol] += joint
        beam = sorted(extended.items(), key=itemgetter(1), reverse=True)[:BEAM_WIDTH]

    texts = defaultdict[str, float](float)
    for (text, _), probability in beam:
        texts[text] += probability
    return texts
