"""Caches a model that was fitted on a collection until the collection changes."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from cachetools import LRUCache

from service.few_shot.support_sets import MAX_EXAMPLES, SupportSet

FittedModel = TypeVar("FittedModel")

MAX_CACHED_MODELS = 32  # of small collections; a large one costs its example count


@dataclass
class _CacheEntry(Generic[FittedModel]):
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    support_set: SupportSet | None = None
    model: FittedModel | None = None
    load_time: int = -1  # of `support_set`, on the cache's logical clock


class FittedModelCache(Generic[FittedModel]):
    def __init__(
        self,
        load_support_set: Callable[[str], Awaitable[SupportSet]],
        fit: Callable[[SupportSet, str | None, FittedModel | None], Awaitable[FittedModel | None]],
    ) -> None:
        """`fit` takes a support set, a prompt template and the previously fitted model.

        It returns None if the support set has no example for it.
        """
        self._load_support_set, self._fit = load_support_set, fit
        self._entries = LRUCache[tuple[str, str | None], _CacheEntry[FittedModel]](
            MAX_EXAMPLES, _compute_cache_cost
        )
        self._clock = itertools.count()

    async def get(self, collection: str, template: str | None) -> FittedModel | None:
        """Return a model that reflects every write committed before this call."""
        request_time = next(self._clock)
        entry = self._entries.setdefault((collection, template), _CacheEntry())
        is_fitting = entry.lock.locked()
        if not is_fitting and await self._load_support_set(collection) is entry.support_set:
            return entry.model
        async with entry.lock:
            # Under continuous writes, all the requests that waited for the lock reuse one fit.
            if entry.load_time < request_time:
                load_time = next(self._clock)
                support_set = await self._load_support_set(collection)
                if support_set is not entry.support_set:
                    entry.model = await self._fit(support_set, template, entry.model)
                entry.support_set, entry.load_time = support_set, load_time
                self._entries[collection, template] = entry  # updates its cost
            return entry.model


def _compute_cache_cost(entry: _CacheEntry[FittedModel]) -> int:
    example_count = len(entry.support_set.items) if entry.support_set else 0
    return max(example_count, MAX_EXAMPLES // MAX_CACHED_MODELS)
