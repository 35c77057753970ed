"""The objects that all requests of a worker share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from service.few_shot.service import FewShotService
from service.gallery.gallery import Gallery
from service.inference.classifier import ClassificationService
from service.inference.embedder import Embedder
from service.inference.ocr import OcrService
from service.settings import Settings


@dataclass(slots=True)
class State:
    """Replaces Starlette's `app.state`, which is untyped and slow to read."""

    settings: Settings
    are_workers_ready: Callable[[], bool]
    # The app's lifespan sets these.
    embedder: Embedder = field(init=False)
    classifier: ClassificationService = field(init=False)
    ocr: OcrService = field(init=False)
    gallery: Gallery = field(init=False)
    few_shot: FewShotService = field(init=False)
