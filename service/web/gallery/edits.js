// Operations that edit and delete gallery items.

import { getItemPath, sendWithTimeout } from "../core/api.js";
import { suppressError } from "../core/errors.js";
import { runOperation } from "../core/operations.js";
import { describeItems, getId } from "./items.js";

const MAX_IDS_PER_REQUEST = 1000; // the limit of POST /trash/restore

// Resolves to the patched item, or to null if the item no longer exists.
export const patchItem = ({ id }, json) =>
  sendWithTimeout({ method: "PATCH", path: getItemPath(id), json }).catch(
    suppressError("not_found"),
  );

// Resolves to a truthy value, or to null if the item no longer exists.
export const trashItem = ({ id }) =>
  sendWithTimeout({ method: "DELETE", path: getItemPath(id), params: { trash: true } }).catch(
    suppressError("not_found"),
  );

// Resolves to the number of `ids` that were still in the trash.
export async function restoreIds(ids) {
  let restoredCount = 0;
  for (let start = 0; start < ids.length; start += MAX_IDS_PER_REQUEST) {
    const json = { id: ids.slice(start, start + MAX_IDS_PER_REQUEST) };
    const { restored } = await sendWithTimeout({ method: "POST", path: "/trash/restore", json });
    restoredCount += restored;
  }
  return restoredCount;
}

// Returns the value in `source`, or null, for each key of `patch`.
function pickValues(source, patch) {
  const values = new Map(Object.entries(source));
  return Object.fromEntries(Object.keys(patch).map((key) => [key, values.get(key) ?? null]));
}

// Returns the merge patch that restores `item` after `patch` has been applied to it.
export const invertPatch = (patch, item) => ({
  ...pickValues(item, patch),
  metadata: pickValues(item.metadata, patch.metadata ?? {}),
});

const ITEM_OPERATION = {
  describeTargets: describeItems,
  describeNoChange: (subject) => `Skipped ${subject}: no longer in the gallery.`,
};

// `overrides` are properties of the operation, and include `describeResult`.
export function editItems(items, patch, overrides) {
  async function apply(item) {
    const patchedItem = await patchItem(item, patch);
    return patchedItem && { undo: () => patchItem(item, invertPatch(patch, item)) };
  }

  const describeNoUndo = ITEM_OPERATION.describeNoChange;
  return runOperation(
    { ...ITEM_OPERATION, verb: "save", apply, describeNoUndo, ...overrides },
    items,
  );
}

export function relabelItems(items, label) {
  const describeResult = (subject) =>
    label ? `Labelled ${subject} “${label}”.` : `Unlabelled ${subject}.`;
  return editItems(items, { label: label || null }, { describeResult });
}

export function moveItems(items, collection) {
  const describeResult = (subject) => `Moved ${subject} to “${collection}”.`;
  return editItems(items, { collection }, { describeResult });
}

export function deleteItems(items, overrides) {
  const operation = {
    ...ITEM_OPERATION,
    verb: "delete",
    apply: async (item) => (await trashItem(item)) && { undo: () => restoreIds([getId(item)]) },
    describeResult: (subject) => `Moved ${subject} to the trash.`,
    describeNoUndo: (subject) => `Skipped ${subject}: no longer in the trash.`,
  };
  return runOperation({ ...operation, ...overrides }, items);
}
