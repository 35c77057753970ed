"""Finds a peer's best settings by coordinate ascent, so that no neighbouring setting is better."""

from functools import cache

from model.engines.openvino.runtime import has_bf16

TORCH = ["torch", "torch+jit", "torch+compile"]
ENGINES = {
    "torch": TORCH + [f"{candidate}+bf16" for candidate in TORCH if has_bf16()],
    "exported": ["onnxruntime", "onnxruntime+int8", "openvino"],
    "Infinity": ["torch", "torch+compile", "torch+int8"],
}
# The candidate values of each setting, from its minimum to beyond any useful value.
CANDIDATE_VALUES = {
    "workers": [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128],
    "threads": [1, 2, 4, 8, 16, 32, 64, 128],
    "batch": [1, 2, 4, 8, 16, 32, 64, 128, 256],
    "wait_ms": [1, 2, 5, 10, 20, 50, 100, 200, 500],
}
MIN_GAIN = 1.02


def find_best_settings(start, engines, measure):
    """`measure` gives the speed of some settings. Only the settings named in `start` are varied."""
    speed = cache(lambda items: measure(dict(items)))

    def score(settings):
        return speed(tuple(sorted(settings.items())))

    best = max((start | {"engine": engine} for engine in engines), key=score)
    while True:
        better = (
            candidate
            for candidate in _iter_neighbors(best)
            if score(candidate) > MIN_GAIN * score(best)
        )
        if (step := next(better, None)) is None:
            return best
        best = step


def _iter_neighbors(settings):
    for name, values in CANDIDATE_VALUES.items():
        if name in settings:
            index = values.index(settings[name])
            yield settings | {name: values[index + 1]}
            if index:
                yield settings | {name: values[index - 1]}
