"""Reading and decoding many images concurrently, in threads: Pillow releases the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from PIL import Image

from model.artifact.config import Preprocessing
from model.data.reference import ImageReference
from model.errors import ClipserveError, InputError
from model.images.decode import ImageLimits, open_image
from model.images.preprocessing import Pixels, preprocess_image
from model.utils.hardware import count_usable_cores

Input = TypeVar("Input")
Result = TypeVar("Result")

PREFETCH_COUNT = 32  # images decoded while the caller runs the model on earlier ones


class ReadFailure(NamedTuple):
    """An image that could not be read or decoded."""

    path: str
    code: str
    reason: str

    @classmethod
    def from_error(cls, reference: ImageReference, error: InputError) -> Self:
        """Keep the first sentence of `error`: the rest is advice for HTTP clients."""
        return cls(reference.path, error.code, str(error).partition(". ")[0].removesuffix("."))

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def map_with_prefetch(
    function: Callable[[Input], Result],
    inputs: Iterable[Input],
    thread_count: int,
    prefetch_count: int,
) -> Iterator[Result]:
    """`map` in threads. Unlike Executor.map, it buffers at most `prefetch_count` results."""
    pool, futures = ThreadPoolExecutor(thread_count), deque[Future[Result]]()
    try:
        for item in inputs:
            futures.append(pool.submit(function, item))
            if len(futures) > prefetch_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def map_files(
    function: Callable[[bytes], Result], files: Iterable[Path | ImageReference]
) -> Iterator[Result | InputError]:
    """Yield, for each of `files` in order, `function` of its content or the InputError raised."""

    def process_file(file: Path | ImageReference) -> Result | InputError:
        reference = ImageReference(str(file)) if isinstance(file, Path) else file
        try:
            return function(reference.read_bytes())
        except InputError as error:
            return error.without_traceback()

    thread_count = count_usable_cores()
    return map_with_prefetch(process_file, files, thread_count, PREFETCH_COUNT + thread_count)


def map_images(
    function: Callable[[Image.Image], Result], files: Iterable[Path], limits: ImageLimits
) -> Iterator[Result | InputError]:
    return map_files(lambda content: function(open_image(content, limits)), files)


def load_pixels(reference: ImageReference, preprocessing: Preprocessing) -> Pixels:
    """Read, decode and preprocess one image. Raises InputError."""
    return preprocess_image(open_image(reference.read_bytes()), preprocessing)


def check_failure_rate(failures: Sequence[ReadFailure], image_count: int) -> None:
    """Raise if more than half of `image_count` images failed, which suggests wrong paths."""
    if 2 * len(failures) > image_count:
        raise ClipserveError(
            f"{len(failures):,} of {image_count:,} images cannot be read, the first being "
            f"{str(failures[0])!r}. Check the paths and the files."
        )
