// The viewer's form, which edits an item's label, collection and metadata.

import { getItemPath, sendRequest } from "../core/api.js";
import { promptChoice } from "../core/dialogs.js";
import { $, $$, addListener, confirmUnloadIf, getNormalizedValue } from "../core/dom.js";
import { createLoader } from "../core/loader.js";
import { closeNotice, showError } from "../core/notices.js";
import { state } from "../core/state.js";
import { isWritable } from "../gallery/collections.js";
import { editItems } from "../gallery/edits.js";
import { formatItemSize, getFilePath, getItemName } from "../gallery/items.js";
import { appendFieldRow, buildMetadataPatch, renderMetadata } from "./metadata.js";

// "Try again" in this notice acts on the form, so the notice closes when the form changes item.
const FORM_ERROR_KEY = "item-form";

const form = $("#item-form");
let formItem = null;
let savedSnapshot = ""; // the inputs' values as stored, or as being saved
let isSaving = false; // from the submit until the form shows the stored item

const takeSnapshot = () => JSON.stringify($$("input", form).map(({ value }) => value));

export const getFormItem = () => formItem;
export const hasUnsavedEdits = () =>
  Boolean(formItem) && isWritable(formItem) && takeSnapshot() !== savedSnapshot;

export function discardEdits() {
  formItem = null;
  closeNotice(FORM_ERROR_KEY);
}

function renderForm(item) {
  const hadFocus = $("#item-fields").contains(document.activeElement);
  formItem = item;
  $("#item-name").textContent = $("#viewer-image").alt = getItemName(item);
  $("#item-path").textContent = getFilePath(item);
  $("#item-size").textContent = formatItemSize(item);
  $("#item-id").textContent = `id ${item.id}`;
  $("#item-label").value = item.label ?? "";
  $("#item-collection").value = item.collection;
  renderMetadata($("#item-fields"), item.metadata);
  savedSnapshot = takeSnapshot();
  if (hadFocus) $("#item-save").focus({ preventScroll: true });
}

// The inputs are read-only during a save, because the stored item then replaces their values.
function setSaving(value) {
  isSaving = value;
  $("#viewer").classList.toggle("read-only", !isWritable(formItem));
  for (const input of $$("input", form)) input.readOnly = isSaving || !isWritable(formItem);
}

// Resolves to null if the user cancels a prompt, or if a value cannot be parsed.
async function buildPatch(item) {
  const metadata = await buildMetadataPatch($("#item-fields"), item.metadata).catch((error) => {
    const actions = error.isRetryable ? { "Try again": saveForm } : {};
    showError(`Could not save ${getItemName(item)}. ${error.message}`, {
      key: FORM_ERROR_KEY,
      actions,
    });
  });
  if (!metadata) return null;
  const patch = { metadata };
  const [label, collection] = [$("#item-label"), $("#item-collection")];
  if (label.value !== (item.label ?? "")) patch.label = getNormalizedValue(label) || null;
  if (collection.value !== item.collection) patch.collection = getNormalizedValue(collection);
  return patch;
}

// Resolves to whether the form's values are stored.
async function saveForm() {
  if (isSaving || !hasUnsavedEdits()) return true;
  const [item, previousSnapshot] = [formItem, savedSnapshot];
  closeNotice(FORM_ERROR_KEY);
  setSaving(true);
  const patch = await buildPatch(item);
  const describeResult = (subject) => `Saved ${subject}.`;
  if (patch && formItem === item) savedSnapshot = takeSnapshot();
  // If the user has moved to another item meanwhile, a retry can only resend the same patch.
  const retry = () =>
    formItem === item ? saveForm() : editItems([item], patch, { describeResult });
  const overrides = { describeResult, retry, errorKey: FORM_ERROR_KEY };
  const isSaved = Boolean(patch) && (await editItems([item], patch, overrides));
  if (!isSaved && formItem === item) {
    savedSnapshot = previousSnapshot;
    setSaving(false);
  }
  return isSaved;
}

// Prompts to save or discard the edits. Resolves to whether the viewer may leave the item.
export async function resolveUnsavedEdits() {
  const choice = await promptChoice({
    title: `Save your changes to ${getItemName(formItem)}?`,
    buttons: ["Save", "Discard"],
    cancelText: "Keep editing",
  });
  if (choice === "Discard") discardEdits();
  return choice === "Save" ? form.reportValidity() && saveForm() : choice !== null;
}

createLoader("#item", ["viewerItemId", "galleryRevision"], async (signal) => {
  if (!state.viewerItemId) return;
  let item;
  try {
    item = await sendRequest({ path: getItemPath(state.viewerItemId) }, signal);
  } catch (error) {
    if (error.code === "not_found") formItem = null;
    if (hasUnsavedEdits()) return; // a failed loader would hide the form and the edits in it
    throw error;
  }
  const isChanged = isSaving || JSON.stringify(item) !== JSON.stringify(formItem);
  if (isChanged && !hasUnsavedEdits()) renderForm(item);
  setSaving(false);
});

addListener(form, "submit", saveForm);
addListener("#add-field", "click", () => appendFieldRow($("#item-fields")).focus());
confirmUnloadIf(hasUnsavedEdits);
