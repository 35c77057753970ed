"""`--collection` for `classify`, `eval` and `report`: a classifier fitted on gallery items."""

import argparse
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from model.errors import ClipserveError
from service.cli.connection import add_service_arguments, connect_to_gallery
from service.cli.model_options import load_selected_model

if TYPE_CHECKING:
    from clipserve import Client, Collection, Item
    from model.runtime import Model
    from service.few_shot.classifier import CollectionClassifier

Response = TypeVar("Response")


def add_collection_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--collection", help="classify by this collection's labelled items")
    add_service_arguments(parser)


def uses_collection(arguments: argparse.Namespace) -> bool:
    if arguments.collection is None and (arguments.state_dir or arguments.url):
        raise ClipserveError("--state-dir and --url have no effect without --collection.")
    return arguments.collection is not None


def get_collection(client: "Client", name: str) -> "Collection":
    """Return the collection `name`, or raise an error that suggests a similar name."""
    from service.cli.empty_filters import describe_unknown_name

    collections = {collection.name: collection for collection in client.collections()}
    if collection := collections.get(unicodedata.normalize("NFC", name)):
        return collection
    raise ClipserveError(describe_unknown_name("collection", name, collections))


def retry_while_pending(send_request: Callable[[], Response]) -> Response:
    """Embedding a large collection's examples can outlast the client's own retries."""
    from clipserve import ApiError

    while True:
        try:
            return send_request()
        except ApiError as error:
            if error.code != "examples_pending":
                raise


def load_few_shot_classifier(
    arguments: argparse.Namespace,
) -> tuple["Model", "CollectionClassifier"]:
    """Load the gallery's model in this process, and fit the same classifier as /classify."""
    import numpy as np

    from service.few_shot.classifier import fit_classifier
    from service.gallery.domain.items import Item

    with connect_to_gallery(arguments) as client:
        examples = _fetch_examples(client, get_collection(client, arguments.collection).name)
        served, source = client.model(), client.store().model
    model = load_selected_model(arguments, default=source)
    if model.fingerprint != served.fingerprint:
        raise ClipserveError(
            f"The service's model {served.name} has the fingerprint {served.fingerprint}, but the "
            f"local one has {model.fingerprint}. Give --model a copy of the service's model."
        )
    items = [Item(example.id, example.label, example.collection) for example in examples]
    vectors = np.array([example.embedding for example in examples], np.float32)
    return model, fit_classifier(model, items, vectors, arguments.template)


def _fetch_examples(client: "Client", collection: str) -> list["Item"]:
    """Return the labelled items of `collection` with their embeddings, oldest first."""

    def fetch_labelled_items() -> list["Item"]:
        items = client.items(collection=collection, embedding=True)
        return [item for item in items if item.label][::-1]

    examples = fetch_labelled_items()
    if not (examples and all(example.embedding for example in examples)):
        # This makes the service embed pending examples, and fails if there is no usable one.
        retry_while_pending(lambda: client.report(collection, limit=1))
        examples = fetch_labelled_items()
    return [example for example in examples if example.embedding]
