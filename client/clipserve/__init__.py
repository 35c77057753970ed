"""The Python client of a clipserve service.

client = Client("http://127.0.0.1:8000")  # or Client.local(), which needs no running service
client.classify("seven.jpg").label
client.search("a dog", k=3)[0].id
"""

from clipserve.client import Client
from clipserve.errors import ApiError, ClientError, UnreachableError
from clipserve.results import (
    Collection,
    Digit,
    Duplicate,
    Embeddings,
    Failure,
    Field,
    FieldValue,
    Hit,
    Hits,
    Item,
    ModelId,
    ModelInfo,
    Number,
    PageSize,
    Prediction,
    Reading,
    Report,
    Score,
    StoreInfo,
    Stray,
    Suspect,
    Tag,
    TrashedItem,
)

__all__ = [
    "ApiError",
    "Client",
    "ClientError",
    "Collection",
    "Digit",
    "Duplicate",
    "Embeddings",
    "Failure",
    "Field",
    "FieldValue",
    "Hit",
    "Hits",
    "Item",
    "ModelId",
    "ModelInfo",
    "Number",
    "PageSize",
    "Prediction",
    "Reading",
    "Report",
    "Score",
    "StoreInfo",
    "Stray",
    "Suspect",
    "Tag",
    "TrashedItem",
    "UnreachableError",
]
