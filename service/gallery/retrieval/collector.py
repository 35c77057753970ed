"""Collects the best distinct hits of one or more vector searches, optionally one per group."""

from collections.abc import Callable

from service.gallery.domain.fields import Scalar, get_field_values
from service.gallery.domain.filters import And, Filter, Not, build_in_condition
from service.gallery.domain.items import Hit, ItemCounts, Search, VectorQuery

GROUP_OVERFETCH_FACTOR = 4  # hits requested per group, and the growth of that count per round
MAX_OVERFETCH = 2048


class HitCollector:
    """Accumulates up to `limit` hits, skipping repeated items and repeated `group_by` values."""

    def __init__(
        self,
        search: Search,
        limit: int,
        group_by: str | None = None,
        excluded_id: str | None = None,
    ) -> None:
        self.hits: list[Hit] = []
        self.counts = ItemCounts(0, 0)  # as of the last search
        self._search, self._limit, self._group_by = search, limit, group_by
        self._seen_ids = {excluded_id} if excluded_id else set()
        self._seen_values: set[tuple[bool, Scalar]] = set()  # the flag separates true from 1
        self._min_hit_count = limit + len(self._seen_ids)

    async def collect(
        self, query: VectorQuery, rerank: Callable[[list[Hit]], list[Hit]] | None = None
    ) -> None:
        """Append hits of `query` until the limit is reached or no matching item remains.

        The first search requests at least `query.k` hits, which `rerank` reorders. Each further
        search excludes the groups collected so far, so that a large group is not read in full.
        """
        hit_count, item_filter = max(query.k, self._min_hit_count), query.filter
        while len(self.hits) < self._limit:
            if self._group_by:
                hit_count = min(GROUP_OVERFETCH_FACTOR * hit_count, self._limit + MAX_OVERFETCH)
            hits, self.counts = await self._search(query._replace(k=hit_count, filter=item_filter))
            self._add_hits(rerank(hits) if rerank else hits)
            if len(hits) < hit_count:
                break
            item_filter, rerank = self._exclude_seen_groups(query.filter), None

    def _add_hits(self, hits: list[Hit]) -> None:
        for hit in hits:
            if len(self.hits) == self._limit:
                break
            values = get_field_values(hit.item.metadata, self._group_by) if self._group_by else []
            typed_values = [(isinstance(value, bool), value) for value in values]
            if hit.item.id not in self._seen_ids and self._seen_values.isdisjoint(typed_values):
                self.hits.append(hit)
                self._seen_ids.add(hit.item.id)
                self._seen_values.update(typed_values)

    def _exclude_seen_groups(self, item_filter: Filter) -> Filter:
        if not (self._group_by and self._seen_values):
            return item_filter
        unseen = Not(build_in_condition(self._group_by, [value for _, value in self._seen_values]))
        where = And((item_filter.where, unseen)) if item_filter.where else unseen
        return item_filter._replace(where=where)
