"""Nearest-neighbour search by an image, an item, an embedding, a text, or a combination."""

from typing import Any

from pydantic import Field, FiniteFloat

from model.errors import InputError
from model.utils.numerics import Vectors
from service.errors import OptionError
from service.gallery.domain.items import VectorQuery
from service.gallery.retrieval.collector import HitCollector
from service.gallery.retrieval.query_vectors import (
    compose_query_vector,
    embed_query_text,
    has_confident_hit,
    normalize_query_embedding,
)
from service.http.endpoint import RequestContext, Router
from service.http.schemas import Text
from service.schemas.items import ItemId, build_filter
from service.schemas.ranking import Neighbours, RankingOptions, get_group_key, serialize_hits

router = Router(tags=["similar"])


class SimilarOptions(RankingOptions):
    text: Text | None = Field(None, description="The query, or a text to add to another query.")
    id: ItemId | None = Field(None, description="Use this item as the query, and exclude it.")
    text_weight: FiniteFloat = Field(
        1, gt=0, le=100, description="The weight of `text` in a combined query, and of `not_text`."
    )
    min_similarity: FiniteFloat | None = Field(None, description="Exclude results below this.")
    exact: bool = Field(False, description="Compare with every vector, even in a large gallery.")
    check_fit: bool = Field(
        False,
        description="With `text` as the query, also return `confident`: whether any of the first "
        "results is relevant to it.",
    )


class SimilarPostOptions(SimilarOptions):
    embedding: list[FiniteFloat] = Field(
        default_factory=list, min_length=1, description="A vector of this model as the query."
    )


@router.endpoint(
    "POST",
    "/similar",
    body_type="optional image",
    response_model=Neighbours,
    read_only=True,
    operation_id="similar_to_image",
)
async def search_by_image(context: RequestContext[SimilarPostOptions]) -> dict[str, Any]:
    """Search the gallery with an image, an embedding, or any query that GET takes."""
    options, embedder = context.options, context.state.embedder
    if sum(map(bool, [context.files, options.id, options.embedding])) > 1:
        raise InputError("mixed_input", "Send only one of an image, `id` and `embedding`.")
    vector = None
    if context.files:
        vector = await embedder.embed_image(context.image)
    elif options.embedding:
        vector = normalize_query_embedding(options.embedding, embedder.model.config.dim)
    elif not (options.id or options.text):
        raise InputError(
            "missing_image",
            "The request has no image, or an empty one. Send it as the multipart field `file`, as "
            "the body, or as base64 in the JSON field `image`. "
            "Or send `text`, `id` or `embedding`.",
        )
    return await _search(context, vector)


@router.endpoint("GET", "/similar", response_model=Neighbours, operation_id="similar_to_text")
async def search_by_text(context: RequestContext[SimilarOptions]) -> dict[str, Any]:
    """Search the gallery with a text, an item, or both."""
    if not (context.options.id or context.options.text):
        raise OptionError("missing_option", "text", "`text` or `id` is required. See /docs.")
    return await _search(context, None)


async def _search(context: RequestContext[Any], vector: Vectors | None) -> dict[str, Any]:
    """Search by `vector`, or if it is None, by the options `id` and `text`."""
    options: SimilarOptions = context.options
    embedder, gallery = context.state.embedder, context.state.gallery
    if options.id:
        vector = await gallery.get_vector(options.id)
    added_text, sole_text = options.text, None
    if vector is None:
        added_text, sole_text = None, options.text
        vector = await embed_query_text(embedder, sole_text or "")
    vector = await compose_query_vector(
        embedder, vector, added_text, options.not_text, options.text_weight
    )
    # A client's `embedding` counts as a text, since it may have come from one.
    has_text = bool(options.text or options.not_text) or not (context.files or options.id)
    limit = options.offset + options.k
    collector = HitCollector(gallery.search, limit, get_group_key(context), options.id)
    await collector.collect(
        VectorQuery(vector, limit, build_filter(context), options.exact, has_text)
    )
    hits = collector.hits[options.offset :]
    if options.min_similarity is not None:
        hits = [hit for hit in hits if hit.similarity >= options.min_similarity]
    response = {
        "results": await serialize_hits(context, hits),
        "pending": collector.counts.pending,  # items that have no embedding yet
        "model": embedder.model_id,
    }
    if options.check_fit and sole_text:
        response["confident"] = await has_confident_hit(embedder, gallery, sole_text, hits)
    return response
