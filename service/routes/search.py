"""Hybrid search by a description, a code, a title or a file name."""

from typing import Any

from pydantic import Field

from service.errors import OptionError
from service.gallery.domain.items import VectorQuery
from service.gallery.retrieval.collector import HitCollector
from service.gallery.retrieval.hybrid import search_hybrid
from service.gallery.retrieval.query_vectors import (
    compose_query_vector,
    embed_query_text,
    has_confident_hit,
)
from service.gallery.text.query import ParsedQuery
from service.http.endpoint import RequestContext, Router
from service.http.schemas import Text
from service.schemas.items import build_filter
from service.schemas.ranking import (
    Neighbour,
    Neighbours,
    RankingOptions,
    get_group_key,
    serialize_hits,
)

MAX_WORDS = 256
WORDS_ONLY_HINT = (
    "This model recognizes digits, not photos, so only labels, names and metadata were searched. "
    "To search image content, index or serve with --model google/siglip-base-patch16-224."
)

router = Router(tags=["similar"])


class SearchOptions(RankingOptions):
    q: Text = Field(description="Plain text: no character has a special meaning.", examples=["7"])
    check_fit: bool = Field(False, description="Also return `confident`.")


class Match(Neighbour):
    full_match: bool = Field(description="The item contains all of `q`. These results come first.")
    matched: list[str] = Field(
        description="The fields with a word or code of `q`: `label`, `name`, or a metadata key.",
        examples=[["label"]],
    )
    highlights: dict[str, list[str]] = Field(
        description="The matching substrings of each of those fields.", examples=[{"label": ["7"]}]
    )


class Matches(Neighbours):
    results: list[Match] = Field(description="Best first.")  # type: ignore[assignment]
    words_only: bool = Field(
        description="`q` is outside the model's vocabulary, so only full matches are returned."
    )
    hint: str | None = Field(description="With `words_only`, how to search image content.")


@router.endpoint("GET", "/search", response_model=Matches)
async def search(context: RequestContext[SearchOptions]) -> dict[str, Any]:
    """Search text fields and image content together. Full matches come first."""
    options, embedder, gallery = context.options, context.state.embedder, context.state.gallery
    parsed_query = ParsedQuery(options.q)
    if (word_count := len(parsed_query.words)) > MAX_WORDS:
        message = f"`q` has {word_count} words, and the limit is {MAX_WORDS}."
        raise OptionError("text_too_long", "q", message)
    vector = await embed_query_text(embedder, options.q)
    words_only = not embedder.model.is_query_in_vocabulary(parsed_query.words, vector)
    vector = await compose_query_vector(embedder, vector, None, options.not_text)
    limit = options.offset + options.k
    collector = HitCollector(gallery.search, limit, get_group_key(context))
    query = VectorQuery(vector, limit, build_filter(context), has_text=True)
    full_match_count = await search_hybrid(collector, query, parsed_query, words_only)
    hits = collector.hits[options.offset :]
    results = await serialize_hits(context, hits)
    for rank, (result, hit) in enumerate(zip(results, hits, strict=True), options.offset):
        highlights = parsed_query.find_highlights(hit.item)
        result.update(
            full_match=rank < full_match_count, matched=list(highlights), highlights=highlights
        )
    response: dict[str, Any] = {
        "results": results,
        "pending": collector.counts.pending,
        "model": embedder.model_id,
        "words_only": words_only,
        "hint": WORDS_ONLY_HINT if words_only else None,
    }
    if options.check_fit:
        response["confident"] = options.offset < full_match_count or await has_confident_hit(
            embedder, gallery, options.q, hits
        )
    return response
