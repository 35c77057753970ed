// The classifiers and their classes. A classifier is a collection, and a class is one of its
// labels. The server knows neither until it has an image, so `state.namedClasses` lists them too.

import { compareNames } from "../core/format.js";
import { state, updateState } from "../core/state.js";
import {
  countLabels,
  getUserCollections,
  isUserCollection,
  resolveCollections,
} from "../gallery/collections.js";

export const getClassifierNames = () => [
  ...new Set([
    ...getUserCollections().map(({ name }) => name),
    ...state.namedClasses.map(({ collection }) => collection),
  ]),
];

// Returns a Map from each class of `collection` to its image count, sorted by name.
export function countClassImages(collection = state.collection) {
  if (!isUserCollection(collection)) return new Map();
  const emptyCounts = findNamedClasses({ collection }).map(({ label }) => [label, 0]);
  const counts = new Map([...emptyCounts, ...countLabels(resolveCollections(collection))]);
  return new Map([...counts].sort(([a], [b]) => compareNames(a, b)));
}

// Without `label`, returns all named classes of `collection`.
export const findNamedClasses = ({ collection, label }) =>
  state.namedClasses.filter(
    (entry) => entry.collection === collection && (label === undefined || entry.label === label),
  );

// Removes the classes `removed` and adds `added`, each {collection, label}. Returns the inverse.
export function replaceNamedClasses(removed, added) {
  const actuallyRemoved = removed.flatMap(findNamedClasses);
  const actuallyAdded = added.filter((entry) => !findNamedClasses(entry).length);
  const retained = state.namedClasses.filter((entry) => !actuallyRemoved.includes(entry));
  updateState({ namedClasses: [...retained, ...actuallyAdded] });
  return () => replaceNamedClasses(actuallyAdded, actuallyRemoved);
}
