"""Typed results parsed from the service's responses."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar, cast, dataclass_transform, get_args, get_origin

Json = dict[str, Any]
Metadata = dict[str, str | int | float | bool | list[str]]
Value = TypeVar("Value")


@dataclass_transform(frozen_default=True)
class Result:
    """Each subclass is a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


def parse(result_type: type[Value], value: Any) -> Value:
    """Convert the JSON `value` to `result_type`, a `Result` or a list of them.

    Unknown fields are ignored, and missing fields are None.
    """
    if value is None:
        return cast(Value, None)
    if get_origin(result_type) is list:
        return cast(Value, [parse(get_args(result_type)[0], element) for element in value])
    if not is_dataclass(result_type):
        return cast(Value, value)
    types: dict[str, Any] = {field.name: field.type for field in fields(result_type)}
    return result_type(**{name: parse(types[name], value.get(name)) for name in types})


class Failure(Result):
    """The result for an invalid file in a batch."""

    code: str
    message: str


class ModelId(Result):
    name: str
    fingerprint: str  # only embeddings with the same fingerprint are comparable


class ModelInfo(ModelId):
    device: str
    engine: str
    precision: str
    dim: int
    preprocessing: str
    image_size: int
    context_length: int
    supports_photos: bool  # false for the digits model
    labels: list[str]
    template: str
    limits: dict[str, Any]
    read_only: bool  # whether this client's key cannot change the gallery


class StoreInfo(Result):
    """Where the service stores its gallery. The location is None for the read key."""

    model: str  # the served model, as a value for `--model`
    required_model: str | None  # the gallery's model, if the default is served in its place
    machine: str | None
    state_dir: str | None  # None with PostgreSQL
    inode: str | None  # of `state_dir`, as "device:inode"
    database: str | None  # a PostgreSQL connection string, without the password


class Score(Result):
    label: str
    probability: float
    similarity: float


class Prediction(Result):
    label: str
    probability: float
    confident: bool  # whether `fit` is 0.5 or more
    fit: float  # from 0 to 1: how well the label matches, independent of the other labels
    scores: list[Score]  # best first
    example: str | None  # with a collection: the id of the example identical to this image
    model: ModelId


class Digit(Result):
    label: str
    probability: float
    box: list[int]  # left, top, right and bottom, after EXIF rotation


class Number(Result):
    text: str
    confident: bool
    probability: float
    doubt: str | None  # the main reason why it is not confident
    box: list[int]
    page: int  # from 1
    caption: str | None  # the printed words that label it
    token: str  # the complete word, including letters and currency
    value: str | None  # a plain decimal; None for an identifier, a date or an ambiguous separator
    row_label: str | None
    column_label: str | None


class PageSize(Result):
    width: int
    height: int
    # Both are None for a page that was not read.
    rotation: int | None  # degrees clockwise that make the page upright: 0, 90, 180 or 270
    source: str | None  # text_layer, ocr or mixed


class Reading(Result):
    """The most prominent number, and all of them in `numbers`."""

    text: str  # empty if there is no number
    confident: bool
    probability: float
    doubt: str | None
    box: list[int] | None
    page: int | None
    caption: str | None
    token: str
    value: str | None
    row_label: str | None
    column_label: str | None
    digits: list[Digit]
    numbers: list[Number]  # in reading order
    pages: list[PageSize]
    model: ModelId


class Tag(Result):
    label: str
    probability: float
    present: bool


class Embeddings(Result):
    embeddings: list[list[float]]  # of unit length, in the order of the inputs
    truncated: list[bool]  # whether each text was truncated to the context length
    model: ModelId

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Return a float32 array of shape [inputs, dim], for `np.asarray`."""
        import numpy as np

        return np.array(self.embeddings, dtype or np.float32, copy=copy)


class Item(Result):
    id: str
    label: str | None
    collection: str
    url: str
    name: str | None
    metadata: Metadata
    # Of the original file after EXIF rotation, if known.
    width: int | None
    height: int | None
    bytes: int | None
    embedding: list[float] | None  # with `embedding=True`, unless the item is pending


class TrashedItem(Item):
    entry: int  # unlike the id, unique in the trash
    reason: str
    trashed_at: str
    expires_at: str | None  # None if it stays until the trash is emptied


class Duplicate(Item):
    best: bool  # whether it is the recommended copy of its group
    reduced: bool  # whether the gallery stores only a downscaled copy of the file
    conflicts: list[str]  # the fields that have different user-set values within its group


class Hit(Item):
    similarity: float
    matched: list[str] | None  # from `search`: the fields that contain words of the query
    full_match: bool | None  # from `search`: whether it contains every word of the query
    highlights: dict[str, list[str]] | None  # from `search`: the matching text of each field
    group_size: int | None  # with `group_by`: the number of items in its group


class Hits(list[Hit]):
    """Search results, best first."""

    def __init__(self, response: Json) -> None:
        super().__init__(parse(list[Hit], response["results"]))
        self.model = parse(ModelId, response["model"])
        self.pending: int = response["pending"]  # items that this model has yet to embed
        self.confident: bool | None = response.get("confident")  # with `check_fit`
        self.words_only: bool = response.get("words_only", False)  # no image was compared
        self.hint: str | None = response.get("hint")


class FieldValue(Result):
    value: str | int | float | bool
    count: int


class Field(Result):
    name: str
    count: int  # of the items that have the field
    types: list[str]
    values: list[FieldValue]  # the most frequent


class Collection(Result):
    name: str
    count: int
    labels: dict[str, int]


class Suspect(Result):
    """An example that is probably mislabelled."""

    item: Item
    suggested: str
    probability: float  # of the suggested label
    label_probability: float


class Stray(Result):
    """An outlier: an example that is dissimilar to every class, including its own."""

    item: Item
    fit: float


class Report(Result):
    accuracy: float | None
    labels: list[Json]
    suspects: list[Suspect]
    strays: list[Stray]
    model: ModelId
