"""Hybrid search: full-text matching combined with vector similarity.

Items that match every query token come first, ordered by similarity. The rest are ordered by
similarity plus a small bonus for query words. With rank fusion instead, a misleading title could
outrank the correct image.
"""

import math
from collections import Counter
from functools import partial
from itertools import chain

from service.gallery.domain.items import Hit, Item, VectorQuery
from service.gallery.retrieval.collector import HitCollector
from service.gallery.text.analyzer import iter_field_texts, split_words
from service.gallery.text.query import ParsedQuery

RERANK_COUNT = 50  # nearest items that get the bonus; constant, so that all pages share one order
BONUS_PER_IDF = 0.001  # in cosine: a thirtieth of the spread of a text's similarities


async def search_hybrid(
    collector: HitCollector, query: VectorQuery, parsed_query: ParsedQuery, words_only: bool
) -> int:
    """Fill `collector`, and return how many of its first hits are full matches.

    With `words_only`, only full matches are collected.
    """
    for terms in parsed_query.iter_full_match_queries():
        await collector.collect(query._replace(filter=query.filter._replace(terms=terms)))
    full_match_count = len(collector.hits)
    if not words_only:
        rerank = partial(rerank_by_words, set(parsed_query.words))
        await collector.collect(query._replace(k=RERANK_COUNT), rerank)
    return full_match_count


def rerank_by_words(query_words: set[str], hits: list[Hit]) -> list[Hit]:
    """Reorder the first RERANK_COUNT hits, weighting each word by its IDF among them."""
    nearest = hits[:RERANK_COUNT]
    words_by_id = {hit.item.id: query_words.intersection(_list_words(hit.item)) for hit in nearest}
    document_counts = Counter(chain(*words_by_id.values()))

    def compute_score(hit: Hit) -> float:
        idfs = (math.log(RERANK_COUNT / document_counts[word]) for word in words_by_id[hit.item.id])
        return hit.similarity + BONUS_PER_IDF * math.fsum(idfs)

    return sorted(nearest, key=compute_score, reverse=True) + hits[RERANK_COUNT:]


def _list_words(item: Item) -> list[str]:
    texts = (text for _, text, exact_only in iter_field_texts(item) if not exact_only)
    return split_words(" ".join(texts))
