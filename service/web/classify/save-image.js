// Saves the input image to the gallery. Saving the same bytes again relabels the existing item.

import { getItemPath, sendRequest } from "../core/api.js";
import { $, addListener, getNormalizedValue } from "../core/dom.js";
import { suppressError } from "../core/errors.js";
import { state, updateState, watchState } from "../core/state.js";
import { getTargetCollection } from "../gallery/collections.js";
import { getSavedItemId, uploadImages } from "../gallery/uploads.js";
import { captureImage } from "../input/camera.js";

// Resolves to the item of the target collection that holds `image`, or null. The candidates are
// the item that it was uploaded as, and `exampleId`, the item that /classify found to be identical.
export async function findSavedItem(image, exampleId, signal) {
  for (const id of [getSavedItemId(image), exampleId].filter(Boolean)) {
    const item = await sendRequest({ path: getItemPath(id) }, signal).catch(
      suppressError("not_found"),
    );
    if (item?.collection === getTargetCollection()) return item;
  }
  return null;
}

// Returns the last result of `findSavedItem`, if it still applies.
export function getSavedItem() {
  const { image, item } = state.savedImage ?? {};
  return image === state.image && item?.collection === getTargetCollection() ? item : null;
}

export async function saveInputImage(label) {
  const image = captureImage();
  if (!image) return;
  updateState({ savingImage: image });
  await uploadImages([{ image, label }], getTargetCollection(), { deduplicate: true });
  // If this fails, the upload's notice has already reported the cause.
  const item = await findSavedItem(image).catch(() => null);
  if (image === state.image) updateState({ savedImage: { image, item } });
  updateState({ savingImage: null });
}

function renderSaveForm() {
  const item = getSavedItem();
  const hasLabel = Boolean(getNormalizedValue($("#save-label")));
  const isSaving = Boolean(state.image) && state.savingImage === state.image;
  const isSubmitted = isSaving || Boolean(item);
  const statusText = isSaving ? "Adding…" : "Added ✓";
  const submittedText = hasLabel ? "Relabel" : statusText;
  $("#save-form button").textContent = isSubmitted ? submittedText : "Add to gallery";
  $("#save-form button").disabled = !state.image || (isSubmitted && !hasLabel);
  const labelText = item?.label ? `labelled “${item.label}”` : "with no label";
  $("#save-note").textContent = item
    ? `It is in “${item.collection}”, ${labelText}.`
    : `It goes to the collection “${getTargetCollection()}”.`;
}

watchState(["view", "image", "savedImage", "savingImage", "classifier"], renderSaveForm);
addListener("#save-label", "input", renderSaveForm);
addListener("#save-form", "submit", () => {
  saveInputImage(getNormalizedValue($("#save-label")));
  $("#save-label").value = "";
  renderSaveForm();
});
