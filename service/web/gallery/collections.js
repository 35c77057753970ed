// Loads the collections and their label counts, which the filters, forms and classes all use.

import { sendRequest } from "../core/api.js";
import { setDatalistOptions } from "../core/dom.js";
import { compareNames } from "../core/format.js";
import { createLoader } from "../core/loader.js";
import { state, updateState, watchState } from "../core/state.js";

export const SAMPLES = "samples"; // the model's read-only collection

export const isUserCollection = (name) => !["", SAMPLES].includes(name);

export const getUserCollections = () =>
  (state.collections ?? []).filter(({ name }) => isUserCollection(name));

// A classifier is a collection with labels. Returns whether Teach has one selected.
export const hasClassifier = () => isUserCollection(state.collection);

// Returns the collection for new images, unless the user names another.
export function getTargetCollection() {
  const name = state.view === "classify" ? state.classifier : state.collection;
  return isUserCollection(name) ? name : "default";
}

export const isWritable = (item) => !state.model.read_only && item.collection !== SAMPLES;

// As in the API, an empty `name` selects all user collections, or SAMPLES if there are none.
export function resolveCollections(name) {
  const userCollections = getUserCollections();
  if (!name && userCollections.length) return userCollections;
  return (state.collections ?? []).filter((collection) => collection.name === (name || SAMPLES));
}

// Returns a Map from label to item count, summed over `collections` and sorted by label.
export function countLabels(collections) {
  const counts = new Map();
  for (const [label, count] of collections.flatMap(({ labels }) => Object.entries(labels))) {
    counts.set(label, (counts.get(label) ?? 0) + count);
  }
  return new Map([...counts].sort(([a], [b]) => compareNames(a, b)));
}

createLoader("#gallery-status", ["galleryRevision"], async (signal) => {
  const [{ collections }, store] = await Promise.all([
    sendRequest({ path: "/collections" }, signal),
    sendRequest({ path: "/store" }, signal),
  ]);
  updateState({ collections, requiredModel: store.required_model });
});

watchState(["collections"], () => {
  const userCollections = getUserCollections();
  setDatalistOptions(
    "#known-collections",
    userCollections.map(({ name }) => name),
  );
  setDatalistOptions("#known-labels", [...countLabels(userCollections).keys()]);
});
