"""Fits model/ocr/calibration.json on half 0 of the benchmark's sets. Half 1 is never loaded.

    python -m bench.ocr.calibrate DATA --fonts /usr/share/fonts

The current coefficients decide which words get a second pass, so run it twice after a change.
"""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bench.ocr.datasets import DIGITS_ONLY_SETS, Receipt, create_loaders
from bench.ocr.scoring import find_transcript_texts, is_match
from model.images.decode import ImageLimits
from model.ocr.calibration import COEFFICIENTS_PATH, compute_features
from model.ocr.documents import open_document
from model.ocr.options import ReadFilters
from model.ocr.pipeline import OcrPipeline
from model.ocr.tokens import parse_token
from model.runtime import load_model

L2_PENALTY = 1.0
NEWTON_STEPS = 20
# An unweighted fit leaves 5% of the confident handwriting and displays wrong, against a 3% target.
ERROR_WEIGHT = 1.6


def generate_examples(set_name, candidates, expected):
    """Yield the evidence for each candidate's chosen text, and whether that text is correct."""
    for candidate in candidates:
        token, evidence = candidate.hypotheses[0]
        parsed = parse_token(token)
        if isinstance(expected, Receipt):
            labels = find_transcript_texts(expected, candidate.box)
        else:
            labels = expected.values() if isinstance(expected, dict) else [expected]
        if set_name in DIGITS_ONLY_SETS:
            evidence = evidence._replace(punctuation_posterior=1)
        if labels is not None and not parsed.ambiguity:
            yield evidence, any(is_match(set_name, parsed.text, label) for label in labels)


def fit_coefficients(examples):
    """Fit a logistic regression for each group of evidence, by Newton's method."""
    coefficients = {}
    for group in sorted({evidence.group for evidence, _ in examples}):
        members = [example for example in examples if example[0].group == group]
        features = np.array([compute_features(evidence) for evidence, _ in members])
        targets = np.array([is_correct for _, is_correct in members])
        is_hard = np.array(
            [evidence.is_backlit or not evidence.is_print for evidence, _ in members]
        )
        weighted_features = features.T * np.where(is_hard & ~targets, ERROR_WEIGHT, 1)
        weights = np.zeros(features.shape[1])
        for _ in range(NEWTON_STEPS):
            predicted = 1 / (1 + np.exp(-features @ weights))
            gradient = weighted_features @ (predicted - targets) + L2_PENALTY * weights
            hessian = (weighted_features * predicted * (1 - predicted)) @ features
            weights -= np.linalg.solve(hessian + L2_PENALTY * np.eye(len(weights)), gradient)
        coefficients[group] = weights.round(3).tolist()
    return coefficients


def collect_examples(pipeline, cases_by_set):
    examples = []
    for set_name, cases in cases_by_set.items():
        for case in cases:
            results = pipeline.read_document(
                open_document(case.data, ImageLimits(), 1), ReadFilters()
            )
            examples += generate_examples(set_name, results[1].candidates, case.expected)
    return examples


def remove_line_tower(model):
    return SimpleNamespace(config=SimpleNamespace(line_tower=None), engine=model.engine)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fonts", type=Path, required=True, help="a directory of fonts")
    arguments = parser.parse_args()
    cases = {
        name: load(0) for name, load in create_loaders(arguments.data, arguments.fonts).items()
    }
    model = load_model(precision="fp32")
    pipelines = OcrPipeline(model, 1), OcrPipeline(remove_line_tower(model), 1)
    coefficients = fit_coefficients(
        [example for pipeline in pipelines for example in collect_examples(pipeline, cases)]
    )
    COEFFICIENTS_PATH.write_text(json.dumps(coefficients, indent=2) + "\n")


if __name__ == "__main__":
    main()
