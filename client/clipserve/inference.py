"""Client methods for classification, tagging, OCR, embedding and status."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Self

from clipserve.arrays import Array, is_single_image
from clipserve.errors import ApiError, ClientError, UnreachableError
from clipserve.filters import Names, to_list
from clipserve.results import (
    Embeddings,
    Failure,
    Json,
    ModelId,
    ModelInfo,
    Prediction,
    Reading,
    Tag,
    Value,
    parse,
)
from clipserve.transport import Transport
from clipserve.uploads import BatchLimits, Image, Upload, iter_upload_batches, read_image

MAX_BATCH_FILES = 64
MAX_BATCH_TEXTS = 256
READ_CONCURRENCY = 4


class InferenceClient:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retries: int = 10,
    ) -> None:
        """`timeout` limits, in seconds, sending a request and waiting for its response."""
        self.http = Transport(url, api_key, timeout, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.http.close()

    def classify(
        self,
        image: Image,
        labels: Names = (),
        *,
        template: str | None = None,
        collection: str | None = None,
        k: int | None = None,
    ) -> Prediction:
        """Predict one of `labels`, by default those of `collection` or of the model.

        `k` limits `scores` to the best k labels.
        """
        options = _to_label_options(labels, template, collection) | {"k": k}
        response = self.http.json("POST", "/classify", options, files=[read_image(image)])
        return parse(Prediction, response)

    def classify_many(
        self,
        images: Iterable[Image],
        labels: Names = (),
        *,
        template: str | None = None,
        collection: str | None = None,
        k: int | None = None,
    ) -> list[Prediction | Failure]:
        """Return the result of `classify`, or a `Failure`, for each image in order."""
        options = _to_label_options(labels, template, collection) | {"k": k}

        def send(_: list[int], files: list[Upload]) -> list[Json]:
            response = self.http.json("POST", "/classify/batch", options, files=files)
            return [result | {"model": response["model"]} for result in response["results"]]

        return self._send_in_batches(images, send, Prediction)

    def tag(
        self,
        image: Image,
        labels: Names = (),
        *,
        template: str | None = None,
        collection: str | None = None,
    ) -> list[Tag]:
        """Predict whether each label is present, independently of the others."""
        options = _to_label_options(labels, template, collection)
        response = self.http.json("POST", "/tag", options, files=[read_image(image)])
        return parse(list[Tag], response["tags"])

    def read(
        self,
        image: Image,
        *,
        region: Sequence[int] | None = None,
        pattern: str | None = None,
        page: int | None = None,
        caption: str | None = None,
    ) -> Reading:
        """Read the numbers in an image or a PDF.

        `region` is (left, top, right, bottom). `caption` is a case-insensitive regular expression
        that selects numbers by their caption, row label or column label.
        """
        options = _to_read_options(region, pattern, page, caption)
        return parse(Reading, self.http.json("POST", "/read", options, files=[read_image(image)]))

    def read_many(
        self,
        images: Iterable[Image],
        *,
        region: Sequence[int] | None = None,
        pattern: str | None = None,
        page: int | None = None,
        caption: str | None = None,
    ) -> list[Reading | Failure]:
        """Return the result of `read`, or a `Failure`, for each image or PDF in order."""
        options = _to_read_options(region, pattern, page, caption)

        def read_file(file: Upload) -> Any:
            try:
                return self.http.json("POST", "/read", options, files=[file])
            except ApiError as error:
                if error.status not in (413, 422) or error.code in ("bad_option", "bad_pattern"):
                    raise  # the error is not specific to this file
                return {"error": {"code": error.code, "message": str(error)}}

        def send(_: list[int], files: list[Upload]) -> list[Json]:
            with ThreadPoolExecutor(READ_CONCURRENCY) as executor:
                return list(executor.map(read_file, files))

        return self._send_in_batches(images, send, Reading)

    def page_image(self, document: Image, page: int = 1) -> bytes:
        """Render one page of a PDF or a TIFF as a JPEG."""
        files = [read_image(document)]
        return self.http.send("POST", "/read/page", {"page": page}, files=files).data

    def embed_texts(self, texts: Names) -> Embeddings:
        texts, batch_size = to_list(texts), min(MAX_BATCH_TEXTS, self.limits["max_texts"])
        return self._concatenate_embeddings(
            self.http.json("POST", "/embed", body={"text": texts[start : start + batch_size]})
            for start in range(0, len(texts), batch_size)
        )

    def embed_images(self, images: Iterable[Image]) -> Embeddings:
        """Embed `images`. An invalid one raises, so that row n always belongs to image n."""

        def raise_failure(index: int, failure: Failure) -> None:
            raise ClientError(f"images[{index}]: {failure.message}", failure.code)

        def send(batch: list[tuple[int, Upload]]) -> Any:
            try:
                return self.http.json("POST", "/embed", files=[upload for _, upload in batch])
            except ApiError as error:
                error.add_note(f"The request contained images[{batch[0][0]}:{batch[-1][0] + 1}].")
                raise

        limits = BatchLimits.from_service_limits(self.limits, MAX_BATCH_FILES)
        return self._concatenate_embeddings(
            map(send, iter_upload_batches(_enumerate_images(images), limits, raise_failure))
        )

    def preview(self, image: Image) -> bytes:
        """Return the preprocessed image as a PNG."""
        return self.http.send("POST", "/preview", files=[read_image(image)]).data

    def model(self) -> ModelInfo:
        return parse(ModelInfo, self.http.json("GET", "/model"))

    @cached_property
    def limits(self) -> dict[str, Any]:
        """The service's request limits, fetched once."""
        return self.model().limits

    def healthy(self) -> bool:
        """Return whether every worker can run inference."""
        return self._probe("/health")

    def ready(self) -> bool:
        """Return whether the service is healthy and every item is embedded."""
        return self._probe("/ready")

    def metrics(self) -> str:
        """Return the metrics in Prometheus text format."""
        return self.http.send("GET", "/metrics").data.decode()

    def _probe(self, path: str) -> bool:
        try:
            self.http.json("GET", path, retry="never")
        except UnreachableError:
            return False
        except ApiError as error:
            if error.status < 500 and error.status != 429:
                raise
            return False
        return True

    def _send_in_batches(
        self,
        images: Iterable[Image],
        send: Callable[[list[int], list[Upload]], Sequence[Json]],
        result_type: type[Value],
        max_files: int = MAX_BATCH_FILES,
    ) -> list[Value | Failure]:
        """Call `send(indices, files)` for each batch. It must return one result per file."""
        results: dict[int, Value | Failure] = {}
        limits = BatchLimits.from_service_limits(self.limits, max_files)
        for batch in iter_upload_batches(_enumerate_images(images), limits, results.__setitem__):
            indices = [index for index, _ in batch]
            responses = send(indices, [upload for _, upload in batch])
            for index, response in zip(indices, responses, strict=True):
                error = response.get("error")
                results[index] = parse(Failure, error) if error else parse(result_type, response)
        return [results[index] for index in range(len(results))]

    def _concatenate_embeddings(self, responses: Iterable[Json]) -> Embeddings:
        vectors, truncated, models = [], [], set()
        for response in responses:
            vectors += response["embeddings"]
            truncated += response["truncated"]
            models.add(parse(ModelId, response["model"]))
        if len({model.fingerprint for model in models}) > 1:
            raise ClientError("The model changed between batches. Try again.", "model_changed")
        return Embeddings(vectors, truncated, models.pop() if models else self.model())


def _to_read_options(
    region: Sequence[int] | None, pattern: str | None, page: int | None, caption: str | None
) -> Json:
    corners = None if region is None else ",".join(map(str, region))
    return {"region": corners, "pattern": pattern, "page": page, "caption": caption}


def _to_label_options(labels: Names, template: str | None, collection: str | None) -> Json:
    return {"labels": to_list(labels), "template": template, "collection": collection}


def _enumerate_images(images: Iterable[Image]) -> Iterable[tuple[int, Image]]:
    is_single_array = isinstance(images, Array) and is_single_image(images.shape)
    if is_single_array or isinstance(images, str | bytes | os.PathLike):
        raise TypeError("`images` must be a list of images. Wrap a single image in a list.")
    return enumerate(images)
