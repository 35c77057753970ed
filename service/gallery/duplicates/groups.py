"""The connected components of pairs of items, updated incrementally."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.gallery.vector_index.arrays import Mask, Positions, RowIds, compute_isin_mask


class UnionFind:
    """Over item indices. Each points directly at its root, the lowest index of its group."""

    def __init__(self, count: int) -> None:
        self.roots = np.arange(count)

    def are_disjoint(self, first: Positions, second: Positions) -> Mask:
        return np.not_equal(self.roots[first], self.roots[second])

    def get_members(self, index: int) -> Positions:
        return np.flatnonzero(self.roots == self.roots[index])

    def join(self, first: Positions, second: Positions) -> None:
        while (is_disjoint := self.are_disjoint(first, second)).any():
            first, second = self.roots[first[is_disjoint]], self.roots[second[is_disjoint]]
            np.minimum.at(self.roots, np.maximum(first, second), np.minimum(first, second))
            while not np.array_equal(compressed := self.roots[self.roots], self.roots):
                self.roots = compressed


# Takes row ids, the index of the first new one, and their groups. Joins each new item with its
# duplicates among the items before it.
JoinPairs = Callable[[RowIds, int, UnionFind], None]


class Grouping(NamedTuple):
    row_ids: RowIds  # ascending
    group_ids: RowIds  # for each item, the lowest row id in its group

    def get_page(
        self, cursor: int, max_groups: int, max_items: int
    ) -> tuple[list[list[int]], int | None]:
        """Return the groups of two or more items that follow `cursor`, and the next cursor."""
        group_ids, sizes = np.unique(self.group_ids, return_counts=True)
        mask = (sizes > 1) & (group_ids > cursor)
        group_ids, cumulative_sizes = group_ids[mask], sizes[mask].cumsum()
        count = max(1, min(max_groups, int((cumulative_sizes <= max_items).sum())))
        members: dict[int, list[int]] = {group_id: [] for group_id in group_ids[:count].tolist()}
        for index in np.flatnonzero(compute_isin_mask(self.group_ids, group_ids[:count])):
            members[self.group_ids[index]].append(int(self.row_ids[index]))
        return list(members.values()), int(group_ids[count - 1]) if count < len(group_ids) else None


EMPTY_GROUPING = Grouping(np.empty(0, np.int64), np.empty(0, np.int64))


def update_grouping(previous: Grouping, row_ids: RowIds, join_pairs: JoinPairs) -> Grouping:
    """Group `row_ids`, reusing each group of `previous` that has lost no item."""
    is_removed = ~compute_isin_mask(previous.row_ids, row_ids)
    is_reusable = ~compute_isin_mask(previous.group_ids, previous.group_ids[is_removed])
    reused_ids = previous.row_ids[is_reusable]
    ordered_ids = np.concatenate([reused_ids, row_ids[~compute_isin_mask(row_ids, reused_ids)]])
    groups = UnionFind(len(ordered_ids))
    groups.roots[: len(reused_ids)] = np.searchsorted(reused_ids, previous.group_ids[is_reusable])
    if len(reused_ids) < len(ordered_ids):
        join_pairs(ordered_ids, len(reused_ids), groups)
    lowest_ids = ordered_ids.copy()
    np.minimum.at(lowest_ids, groups.roots, ordered_ids)
    return Grouping(row_ids, lowest_ids[groups.roots][np.argsort(ordered_ids)])
