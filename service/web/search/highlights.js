// Shows the fields in which a search result matched, with the matching substrings marked.

import { createElement } from "../core/dom.js";
import { formatFieldValue } from "../core/format.js";

const MAX_FIELDS = 2;
const MAX_PREFIX_LENGTH = 10; // characters shown before the first match, as a tile is narrow

const escapeRegExp = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

// "label" and "name" are properties of the item, and may also be keys of its metadata.
function getFieldText({ label, name, metadata }, field) {
  const property = new Map(Object.entries({ label, name })).get(field);
  return formatFieldValue([property ?? [], metadata[field] ?? []].flat());
}

// Returns `text` as strings and <mark> elements. The longest of overlapping `substrings` wins.
function markSubstrings(text, substrings) {
  const alternatives = substrings.toSorted((a, b) => b.length - a.length).map(escapeRegExp);
  const [prefix, ...parts] = text.split(new RegExp(`(${alternatives.join("|")})`));
  return [
    parts.length && prefix.length > MAX_PREFIX_LENGTH ? "…" : prefix,
    ...parts.map((part, index) => (index % 2 ? part : createElement("mark", {}, part))),
  ];
}

// Returns a <p> for each of the first MAX_FIELDS fields in `item.highlights`.
export const createHighlightLines = (item) =>
  Object.entries(item.highlights ?? {})
    .slice(0, MAX_FIELDS)
    .map(([field, substrings]) => {
      const text = getFieldText(item, field);
      const title = `${field}: ${text}`;
      return createElement("p", { title }, `${field}: `, ...markSubstrings(text, substrings));
    });
