"""Normalizes a pretrained model's similarities against a vocabulary of common nouns and scenes.

A raw cosine depends on the image and on the wording as much as on their match. Subtracting the
mean text embedding leaves what is specific to a prompt, and dividing by the standard deviation of
an image's scores over the vocabulary gives a z-score.
"""

from collections.abc import Callable, Sequence

import numpy as np

from model.scoring.vocabulary import HYPONYMS, NOUNS, PERSON_WORDS, SCENES_WITH_PEOPLE
from model.utils.numerics import Floats, Vectors, normalize_vectors, softmax

# A logistic curve over the z-score, fitted on Flickr8k's captions with SigLIP base.
MIN_PRESENT_Z_SCORE = 2.7
LOGIT_PER_Z_SCORE = 2.0
DESCRIPTION_LOGIT_SCALE = 40.0  # of the softmax that weights the texts that describe a class


class BackgroundVocabulary:
    def __init__(self, vectors: Vectors, logit_scale: float) -> None:
        """`vectors` are the embeddings of `vocabulary.TEXTS`."""
        self._scaled_scenes = logit_scale * vectors[len(NOUNS) :]
        self._mean = vectors.mean(0)
        self._directions = self._center(vectors)

    def create_presence_scorer(
        self, prompt_embeddings: Vectors, subjects: Sequence[str]
    ) -> Callable[[Vectors], Floats]:
        """Return a function from images to [images, prompts] logits.

        Each prompt's entry in `subjects` is the word that it asks about, or "" if that is unknown.
        """
        directions = self._center(prompt_embeddings)
        subjects = [subject.strip().lower() for subject in subjects]
        hyponym_indices = {
            column: [NOUNS.index(noun) for noun in HYPONYMS[subject]]
            for column, subject in enumerate(subjects)
            if subject in HYPONYMS
        }

        def compute_logits(images: Vectors) -> Floats:
            background_scores, scores = images @ self._directions.T, images @ directions.T
            for column, indices in hyponym_indices.items():
                best_hyponym = background_scores[:, indices].max(1)
                scores[:, column] = np.maximum(scores[:, column], best_hyponym)
            std = background_scores.std(1, dtype=np.float64, keepdims=True) + 1e-9
            logits: Floats = LOGIT_PER_Z_SCORE * (scores / std - MIN_PRESENT_Z_SCORE)
            for column in hyponym_indices:
                if subjects[column] in PERSON_WORDS:
                    person_logits = self._compute_person_logits(images)
                    logits[:, column] = np.maximum(logits[:, column], person_logits)
            return logits

        return compute_logits

    def describe_classes(self, class_means: Floats, prompt_embeddings: Vectors | None) -> Vectors:
        """Return for each class a unit vector that averages the texts nearest its mean image."""
        texts = self._directions
        if prompt_embeddings is not None:
            texts = np.concatenate([texts, self._center(prompt_embeddings)])
        weights = softmax(DESCRIPTION_LOGIT_SCALE * normalize_vectors(class_means) @ texts.T)
        return normalize_vectors(weights @ texts)

    def _compute_person_logits(self, images: Vectors) -> Floats:
        """Return the logit that a scene with people matches better than a scene without."""
        with_people, without_people = np.split(
            softmax(images @ self._scaled_scenes.T) + 1e-30, [len(SCENES_WITH_PEOPLE)], axis=1
        )
        logits: Floats = np.log(with_people.mean(1) / without_people.mean(1))
        return logits

    def _center(self, texts: Vectors) -> Vectors:
        return normalize_vectors(texts - self._mean)
