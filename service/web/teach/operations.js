// Operations that rename, merge and delete classes and classifiers. Their target is a scope:
// {collection, label} for a class, or {collection} for a classifier.

import { fetchAllPages, getCollectionPath, runConcurrently, sendWithTimeout } from "../core/api.js";
import { suppressError } from "../core/errors.js";
import { formatCount } from "../core/format.js";
import { runOperation } from "../core/operations.js";
import { navigate } from "../core/router.js";
import { state } from "../core/state.js";
import { countLabels, resolveCollections } from "../gallery/collections.js";
import { patchItem, restoreIds } from "../gallery/edits.js";
import { getId } from "../gallery/items.js";
import { findNamedClasses, replaceNamedClasses } from "./class-names.js";

const describeScope = ({ collection, label }) =>
  label === undefined ? `the classifier “${collection}”` : `the class “${label}”`;

const formatImageCount = ([{ count }]) => formatCount(count, "image");

const fetchItems = (scope) => fetchAllPages({ path: "/gallery", params: scope }, "items");

// Returns whether `scope` had images when the collections were last loaded.
function hasImages({ collection, label }) {
  const collections = resolveCollections(collection);
  return label === undefined ? collections.length > 0 : countLabels(collections).has(label);
}

// `send()` changes the scope's items, and resolves to {count, revert}: the server's count, and a
// function that resolves to the number of items that it reverted. `renamed` holds the scope's new
// `label` or `collection`, and is null for a deletion.
function runScopeOperation(scope, renamed, { send, ...operation }) {
  // A count of 0 is a success only for a scope that was displayed with no images.
  const expectsImages = hasImages(scope);

  async function apply() {
    const { count, revert } = await send();
    if (!count && expectsImages) return null;
    const namedClasses = findNamedClasses(scope);
    const renamedClasses = renamed ? namedClasses.map((entry) => ({ ...entry, ...renamed })) : [];
    const restoreNames = replaceNamedClasses(namedClasses, renamedClasses);
    const isClassifier = scope.label === undefined;
    if (isClassifier) replaceCollectionInUrl(scope.collection, renamed?.collection ?? "");

    async function undo() {
      const revertedCount = count && (await revert());
      if (count && !revertedCount) return null;
      restoreNames();
      if (isClassifier && renamed) replaceCollectionInUrl(renamed.collection, scope.collection);
      return { count: revertedCount };
    }

    return { count, undo };
  }

  const messages = {
    describeTargets: () => describeScope(scope),
    describeNoChange: (subject) => `Skipped ${subject}: it no longer has any images.`,
    describeUndo: (subject, results) => `Restored ${subject} with ${formatImageCount(results)}.`,
  };
  return runOperation({ ...messages, ...operation, apply }, [scope]);
}

function replaceCollectionInUrl(oldName, newName) {
  const keys = ["collection", "classifier"].filter((key) => state[key] === oldName);
  navigate(Object.fromEntries(keys.map((key) => [key, newName])), { replace: true });
}

// Relabels the images of the class `scope`, which merges it if the class `label` exists.
export function renameClass(scope, label, { isMerge }) {
  async function send() {
    const items = await fetchItems(scope);
    const request = { method: "PATCH", path: "/gallery", params: scope, json: { label } };
    const { updated } = await sendWithTimeout(request);

    // Patches by id, because after a merge the label no longer identifies these items.
    async function revert() {
      let revertedCount = 0;
      await runConcurrently(items, async (item) => {
        if (await patchItem(item, { label: scope.label })) revertedCount += 1;
      });
      return revertedCount;
    }

    return { count: updated, revert };
  }

  const describeResult = (subject, results) =>
    isMerge
      ? `Merged ${subject} into “${label}” (${formatImageCount(results)}).`
      : `Renamed ${subject} to “${label}” (${formatImageCount(results)}).`;
  const verb = isMerge ? "merge" : "rename";
  return runScopeOperation(scope, { label }, { verb, send, describeResult });
}

async function renameCollection(oldName, name) {
  const request = { method: "PATCH", path: getCollectionPath(oldName), json: { name } };
  const response = await sendWithTimeout(request).catch(suppressError("not_found"));
  return response?.updated ?? 0;
}

export function renameClassifier(oldName, newName) {
  const send = async () => ({
    count: await renameCollection(oldName, newName),
    revert: () => renameCollection(newName, oldName),
  });
  const describeResult = (subject, results) =>
    `Renamed ${subject} to “${newName}” (${formatImageCount(results)}).`;
  const operation = { verb: "rename", send, describeResult };
  return runScopeOperation({ collection: oldName }, { collection: newName }, operation);
}

// Moves the images of a class or a classifier to the trash.
export function deleteScope(scope) {
  async function send() {
    const items = await fetchItems(scope);
    const request = { method: "DELETE", path: "/gallery", params: { ...scope, trash: true } };
    const { deleted } = await sendWithTimeout(request);
    return { count: deleted, revert: () => restoreIds(items.map(getId)) };
  }

  const describeResult = (subject, results) =>
    results[0].count
      ? `Removed ${subject}, and moved ${formatImageCount(results)} to the trash.`
      : `Removed ${subject}, which had no images.`;
  return runScopeOperation(scope, null, { verb: "remove", send, describeResult });
}
