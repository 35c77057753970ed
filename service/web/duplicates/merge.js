// The operation that merges a group of duplicates. A merge is {keptItem, removedItems}.

import { getItemPath, sendWithTimeout } from "../core/api.js";
import { suppressError } from "../core/errors.js";
import { formatCount } from "../core/format.js";
import { runOperation } from "../core/operations.js";
import { invertPatch, patchItem, restoreIds } from "../gallery/edits.js";
import { getId } from "../gallery/items.js";

const formatCopyCount = (count) => formatCount(count, "copy", "copies");
const sumCounts = (results) => results.reduce((sum, { count }) => sum + count, 0);

export const describeRemovedCopies = (merges) =>
  formatCopyCount(merges.flatMap(({ removedItems }) => removedItems).length);

// Keeps the best copy of `group` unless `keptItem` is given.
export const planMerge = (group, keptItem = group.find(({ best }) => best) ?? group[0]) => ({
  keptItem,
  removedItems: group.filter(({ id }) => id !== keptItem.id),
});

// Returns the merge patch that turns the object `before` into `after`, for `keys`.
function diffValues(before, after, keys = Object.keys({ ...before, ...after })) {
  const isChanged = (key) => JSON.stringify(before[key]) !== JSON.stringify(after[key]);
  return Object.fromEntries(keys.filter(isChanged).map((key) => [key, after[key] ?? null]));
}

// The server rejects the request if `keptItem` has been deleted, so one copy always remains.
async function applyMerge({ keptItem, removedItems }) {
  const itemRequest = { path: getItemPath(keptItem.id) };
  const before = (await sendWithTimeout(itemRequest).catch(suppressError("not_found"))) ?? keptItem;
  const json = { keep: keptItem.id, remove: removedItems.map(getId) };
  const after = await sendWithTimeout({ method: "POST", path: "/duplicates/keep", json });
  const patch = {
    ...diffValues(before, after, ["label", "name"]),
    metadata: diffValues(before.metadata, after.metadata),
  };
  let count = 0; // outside `undo`, so that a retry after a failed patch does not restore again

  async function undo() {
    count ||= await restoreIds(after.removed);
    // If the copies have been erased, the kept item holds the only record of their fields.
    if (!count) return null;
    await patchItem(keptItem, invertPatch(patch, before));
    return { count };
  }

  return after.removed.length ? { count: after.removed.length, undo } : null;
}

const MERGE_OPERATION = {
  verb: "remove",
  describeTargets: describeRemovedCopies,
  apply: applyMerge,
  describeResult: (_, results) => `Moved ${formatCopyCount(sumCounts(results))} to the trash.`,
  describeNoChange: (subject) => `Skipped ${subject}: no longer in the gallery.`,
  describeUndo: (_, results) => `Restored ${formatCopyCount(sumCounts(results))}.`,
  describeNoUndo: (subject) => `Skipped ${subject}: no longer in the trash.`,
};

export const runMerges = (merges) => runOperation(MERGE_OPERATION, merges);
