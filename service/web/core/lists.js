// Keyed list rendering.

import { $, createElement } from "./dom.js";

const rowsByList = new WeakMap();

// Renders one child of `list` for each distinct `getKey(value)`. A row whose key persists keeps its
// element, and so its focus and loaded images. `createRow(value)` returns {element, update}, where
// the optional `update(value)` runs on every render.
export function renderList(list, values, getKey, createRow) {
  const previousRows = rowsByList.get(list) ?? new Map();
  const rows = new Map();
  for (const value of values) {
    const key = getKey(value);
    if (!rows.has(key)) rows.set(key, previousRows.get(key) ?? createRow(value));
    rows.get(key).update?.(value);
  }
  rowsByList.set(list, rows);

  const focusCandidates = getFocusCandidates(list);
  for (const [key, { element }] of previousRows) if (!rows.has(key)) element.remove();
  let nextChild = list.firstElementChild;
  for (const { element } of rows.values()) {
    if (element === nextChild) nextChild = nextChild.nextElementSibling;
    else list.insertBefore(element, nextChild);
  }
  focusCandidates.find((control) => control?.isConnected)?.focus({ preventScroll: true });
}

// If the focus is in `list`, returns the focused control and then the first control of each row:
// the following rows first, and then the preceding rows in reverse.
function getFocusCandidates(list) {
  const rows = [...list.children];
  const index = rows.findIndex((row) => row.contains(document.activeElement));
  if (index < 0) return [];
  const nearestRows = [...rows.slice(index), ...rows.slice(0, index).reverse()];
  return [document.activeElement, ...nearestRows.map((row) => $("button, input", row))];
}

// `options` are [value, text] pairs. Unchanged options keep their elements, so that an open
// dropdown stays open.
export function renderSelect(selector, options, selectedValue) {
  renderList($(selector), options, JSON.stringify, ([value, text]) => ({
    element: createElement("option", { value }, text),
  }));
  $(selector).value = selectedValue;
}
