"""`Model`, the only interface to a loaded model that the service and the evaluation use."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from model.artifact.loading import CONFIG_FILE, ModelArtifact, load_artifact
from model.artifact.samples import read_samples
from model.engines import Engine, EngineName, PrecisionName
from model.engines.factory import create_engine
from model.errors import ClipserveError
from model.images import line_normalization
from model.images.preprocessing import Pixels, preprocess_image
from model.ocr.multi_digit import MultiDigitDetector
from model.pretrained.importer import import_pretrained, is_checkpoint
from model.scoring import vocabulary
from model.scoring.background import BackgroundVocabulary
from model.scoring.input_distribution import resize_for_features
from model.scoring.labels import LabelSet, resolve_labels_and_prompts
from model.scoring.open_set import OpenSetScorer, read_detectors
from model.scoring.prompt_cache import PromptCache
from model.utils.batches import batched
from model.utils.hardware import choose_device, count_usable_cores
from model.utils.numerics import Floats, Vectors
from model.utils.progress import report_stage
from model.utils.subprocesses import share_torch_subprocess
from weights import DIGITS as DIGITS_MODEL

SINGLE_TOKEN_WORD_LENGTH = 2  # the start token and the word

log = logging.getLogger(__name__)


class DuplicateThresholds(NamedTuple):
    """The similarity from which two images are duplicates."""

    min_similarity: float  # the cosine of their embeddings
    min_correlation: float | None  # of their pixels; None skips the pixel comparison


# Among COCO and grocery photos, duplicates have a correlation of 0.99 and other pairs under 0.97.
PHOTO_DUPLICATE_THRESHOLDS = DuplicateThresholds(0.7, 0.98)
# Two distinct handwritten digits can be far more similar than two distinct photos.
DIGIT_DUPLICATE_THRESHOLDS = DuplicateThresholds(0.95, 0.997)


class Model:
    """Thread-safe. The caller chooses the batch size of `encode_images` and `encode_texts`."""

    def __init__(self, artifact: ModelArtifact, engine: Engine) -> None:
        self.artifact, self.engine = artifact, engine
        self.config, self.fingerprint = artifact.config, artifact.fingerprint
        self.is_large = artifact.is_large
        self.prompt_cache = None  # a small text tower is faster than a disk read
        if self.is_large:
            self.prompt_cache = PromptCache(f"{self.fingerprint}-{engine.precision}")
        self._novelty, self._input_distribution = read_detectors(artifact)

    @property
    def supports_photos(self) -> bool:
        """False if preprocessing reduces an image to its handwriting or print."""
        return self.config.preprocessing.kind == "photo"

    @property
    def scoring_requires_pixels(self) -> bool:
        """Whether scorers need each image's preprocessed pixels as well as its embedding."""
        return bool(self.config.line_tower or self._input_distribution)

    @property
    def duplicate_thresholds(self) -> DuplicateThresholds:
        return PHOTO_DUPLICATE_THRESHOLDS if self.supports_photos else DIGIT_DUPLICATE_THRESHOLDS

    def warm_up_scoring(self) -> None:
        """Initialize what tokenizing and scoring would otherwise initialize during a request."""
        _ = self.artifact.tokenizer, self.background
        if self.config.line_tower:
            self.engine.encode_line(
                np.zeros((1, line_normalization.HEIGHT, line_normalization.MIN_WIDTH), np.uint8)
            )

    def is_query_in_vocabulary(self, words: Sequence[str], query_embedding: Vectors) -> bool:
        """Return whether the embedding of a query of `words` is meaningful for image search.

        A digits model has only the words of its training captions, some only as negatives.
        """
        if self.supports_photos:
            return True
        if not words or self.artifact.tokenizer(words).ids.shape[1] > SINGLE_TOKEN_WORD_LENGTH:
            return False
        if not self.config.labels:
            return True
        similarity = (self._label_and_sample_embeddings @ query_embedding).max()
        return bool(similarity >= self.config.calibration.min_similarity)

    @cached_property
    def _label_and_sample_embeddings(self) -> Vectors:
        prompts = self.encode_prompts(self.config.format_prompts(self.config.labels, None))
        return np.array([*prompts, *(sample.vector for sample in read_samples(self.artifact.path))])

    @cached_property
    def background(self) -> BackgroundVocabulary | None:
        """The background vocabulary of a pretrained model. The first access may embed it."""
        config = self.config
        # Tuning that stored no examples calibrated `min_similarity`, which takes precedence.
        has_tuned_threshold = config.tuned and not config.calibration.examples
        if not config.is_pretrained or has_tuned_threshold:
            return None
        cache, texts = self.prompt_cache, vocabulary.TEXTS
        with cache.acquire_lock() if cache else nullcontext():
            is_fast = not cache or bool(cache.get(texts[-1:]))  # they are cached in order
            with report_stage(f"Embedding {len(texts)} background texts", silent=is_fast):
                return BackgroundVocabulary(self.encode_prompts(texts), config.calibration.scale)

    @cached_property
    def _multi_digit_detector(self) -> MultiDigitDetector | None:
        return MultiDigitDetector(self) if self.config.line_tower else None

    def preprocess_image(self, image: Image.Image) -> Pixels:
        """Decode and preprocess what `open_image` returned."""
        return preprocess_image(image, self.config.preprocessing)

    def to_scoring_pixels(self, pixels: Pixels) -> Pixels:
        """Shrink a preprocessed image to what scoring needs, for a caller that stores many."""
        return resize_for_features(pixels) if self._input_distribution else pixels

    def encode_images(self, pixels: Sequence[Pixels] | Pixels) -> Vectors:
        return self.engine.encode_images(np.asarray(pixels))

    def encode_texts(self, texts: Sequence[str]) -> tuple[Vectors, list[bool]]:
        """Return the embeddings, and whether each text was truncated to the context length."""
        tokens = self.artifact.tokenize(texts)
        return self.engine.encode_tokens(tokens.ids), tokens.truncated

    def probe_image_tower(self) -> Vectors:
        """Encode a blank image, to load, time or check the tower."""
        return self.encode_images([np.zeros(self.config.input_shape, np.uint8)])

    def probe_text_tower(self) -> Vectors:
        """Encode a short text, to load, time or check the tower."""
        return self.encode_texts(["a photo"])[0]

    def encode_prompts(self, texts: Sequence[str]) -> Vectors:
        """Embed any number of texts in batches, through the prompt cache."""
        embeddings = self.prompt_cache.get(texts) if self.prompt_cache else {}
        for batch in batched(text for text in texts if text not in embeddings):
            vectors, _ = self.encode_texts(batch)
            new_embeddings = dict(zip(batch, vectors, strict=True))
            embeddings |= new_embeddings
            if self.prompt_cache:
                self.prompt_cache.put(new_embeddings)
        return np.array([embeddings[text] for text in texts])

    def create_label_set(self, labels: Sequence[str] = (), template: str | None = None) -> LabelSet:
        """`labels` and `template` default to those in the config."""
        labels, texts = resolve_labels_and_prompts(self.config, labels, template)
        return self.create_label_set_from_embeddings(labels, self.encode_prompts(texts), template)

    def create_label_set_from_embeddings(
        self, labels: list[str], prompt_embeddings: Vectors, template: str | None
    ) -> LabelSet:
        """Create a label set from prompts that the caller has embedded."""
        config, open_set_scorer = self.config, None
        if self.background or self._novelty:
            open_set_scorer = OpenSetScorer(
                config, labels, prompt_embeddings, template, self.background, self._novelty
            )
        return LabelSet(
            labels, prompt_embeddings, config.calibration, open_set_scorer, self._compute_max_logits
        )

    def compute_input_logits(self, pixels: Sequence[Pixels]) -> Floats | None:
        """Return the logit that each image is in the training distribution, if that is stored.

        Outside it the embeddings are unreliable, so this bounds the confidence of every scorer.
        """
        if self._input_distribution and len(pixels):
            return self._input_distribution.compute_logits(pixels)
        return None

    def _compute_max_logits(self, pixels: Sequence[Pixels], images: Vectors) -> Floats | None:
        if self._multi_digit_detector:
            return self._multi_digit_detector.compute_logit_upper_bounds(pixels, images)
        return self.compute_input_logits(pixels)


def find_model(source: str | Path | None) -> ModelArtifact:
    """Resolve a clipserve model directory, a pretrained checkpoint or a Hugging Face id.

    With no `source`, return the shipped digits model.
    """
    if not source or (source == "digits" and not Path("digits", CONFIG_FILE).exists()):
        return load_artifact(DIGITS_MODEL)
    path = Path(source).expanduser()
    if path.is_dir() and not is_checkpoint(path):
        return load_artifact(path)
    return load_artifact(import_pretrained(str(source)))


def load_model(
    source: str | Path | None = None,
    device: str = "auto",
    engine: EngineName = "auto",
    threads: int | None = None,
    precision: PrecisionName = "auto",
    lazy_text: bool = False,
) -> Model:
    """Load `source`, as `find_model` resolves it, into an engine.

    `lazy_text` defers a slow export of the text tower until a text is encoded. The model's
    directory must then still be unchanged.
    """
    if engine == "openvino" and device.startswith("cuda"):
        raise ClipserveError("The openvino engine runs on the CPU. Use --engine auto for a GPU.")
    device = choose_device(device)
    threads = threads or count_usable_cores()
    with share_torch_subprocess():
        artifact = find_model(source)
        loaded_engine = create_engine(artifact, engine, device, threads, precision, lazy_text)
    if artifact.config.predates_input_distribution:
        log.warning(
            "%s was trained by clipserve 0.3.0 or earlier, so it can be `confident` about "
            "unrelated photos. Retraining adds the pixel statistics that reject them.",
            artifact.path,
        )
    return Model(artifact, loaded_engine)
