// Renders an item's metadata as form rows, and converts the edited rows to a JSON merge patch.

import { promptConfirmation } from "../core/dialogs.js";
import { $, $$, cloneTemplate, getNormalizedValue } from "../core/dom.js";
import { formatFieldValue } from "../core/format.js";
import { parseFieldValue } from "./values.js";

// Returns the new row's key input.
export function appendFieldRow(list, key = "", value = "") {
  const row = list.appendChild(cloneTemplate("#field-template"));
  const [keyInput, valueInput] = $$("input", row);
  keyInput.defaultValue = key;
  valueInput.defaultValue = formatFieldValue(value);
  row.oninput = () => (keyInput.required = valueInput.value !== ""); // a row with no key is dropped
  if (key) valueInput.ariaLabel = `Value of ${key}`;
  $("button", row).ariaLabel = `Remove ${key || "this field"}`;
  $("button", row).onclick = () => row.remove();
  return keyInput;
}

export function renderMetadata(list, metadata) {
  list.replaceChildren();
  for (const [key, value] of Object.entries(metadata)) appendFieldRow(list, key, value);
}

function readFieldRow(row) {
  const [keyInput, valueInput] = $$("input", row);
  const storedKey = keyInput.defaultValue;
  return {
    storedKey,
    key: keyInput.value === storedKey ? storedKey : getNormalizedValue(keyInput),
    text: valueInput.value,
    // An <input> strips line breaks from its value.
    isTextUnchanged: valueInput.value === valueInput.defaultValue.replace(/[\r\n]/g, ""),
  };
}

// Resolves to one row per key, or to null if the user declines to overwrite an existing field.
async function resolveDuplicateKeys(rows) {
  const hasStoredKey = ({ key, storedKey }) => key === storedKey;
  const rowsByKey = new Map();
  for (const row of rows.toSorted((a, b) => hasStoredKey(b) - hasStoredKey(a))) {
    if (rowsByKey.has(row.key)) {
      const title = `There is already a field “${row.key}”`;
      const text = `Replace its value “${rowsByKey.get(row.key).text}” with “${row.text}”?`;
      if (!(await promptConfirmation(title, text, "Replace"))) return null;
    }
    rowsByKey.set(row.key, row);
  }
  return [...rowsByKey.values()];
}

// The patch holds only edited fields, so that the others keep their exact stored values.
// Resolves to null if the user cancels a prompt.
export async function buildMetadataPatch(list, metadata) {
  const namedRows = [...list.children].map(readFieldRow).filter(({ key }) => key);
  const rows = await resolveDuplicateKeys(namedRows);
  if (!rows) return null;
  const storedValues = new Map(Object.entries(metadata));
  const patch = new Map([...storedValues.keys()].map((key) => [key, null]));
  for (const { key, storedKey, text, isTextUnchanged } of rows) {
    const isValueUnchanged = isTextUnchanged && storedValues.has(storedKey);
    if (isValueUnchanged && key === storedKey) patch.delete(key);
    else if (isValueUnchanged) patch.set(key, storedValues.get(storedKey));
    else {
      const storedValue = storedValues.get(storedKey) ?? storedValues.get(key);
      const value = await parseFieldValue(key, text, storedValue);
      if (value === null) return null;
      patch.set(key, value);
    }
  }
  return Object.fromEntries(patch);
}
