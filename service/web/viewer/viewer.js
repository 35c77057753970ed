// The dialog that shows one item at full size, to edit it, delete it or find similar images.

import { sendRequest } from "../core/api.js";
import { $, $$, addListener, ignoreDoubleClick, isTextInputEvent } from "../core/dom.js";
import { getItemImagePath, setImageBlob } from "../core/images.js";
import { createLoader } from "../core/loader.js";
import { EMPTY_QUERY, navigate, navigateBack } from "../core/router.js";
import { state, updateState, watchState } from "../core/state.js";
import { deleteItems } from "../gallery/edits.js";
import { focusTile, getTileIds } from "../gallery/tiles.js";
import { discardEdits, getFormItem, hasUnsavedEdits, resolveUnsavedEdits } from "./form.js";

const IMAGE_SIZE = 1600;
const dialog = $("#viewer");
const listObserver = new MutationObserver(renderArrows);
let lastIndex = -1; // of the item in its list, when it was last found there

const closeViewer = () => state.requestedItemId && navigateBack({ requestedItemId: "" });

// After a reload, the list that the item was opened from is unknown.
const getList = () => state.viewerList ?? $("#items");

// `step` is 1 or -1. If an edit has removed the item from a filtered list, uses its last index.
function getAdjacentId(step) {
  const ids = getTileIds(getList());
  if (!ids.includes(state.viewerItemId)) {
    return lastIndex < 0 ? undefined : ids[step > 0 ? lastIndex : lastIndex - 1];
  }
  lastIndex = ids.indexOf(state.viewerItemId);
  return ids[lastIndex + step];
}

function renderArrows() {
  $("#previous").hidden = !getAdjacentId(-1);
  $("#next").hidden = !getAdjacentId(1);
}

function openItem(id) {
  if (id) navigate({ requestedItemId: id }, { replace: true });
}

async function deleteItem(item) {
  const adjacentId = getAdjacentId(1) ?? getAdjacentId(-1);
  const isDeleted = await deleteItems([item], { retry: () => deleteItem(item) });
  if (!isDeleted || state.requestedItemId !== item.id) return;
  discardEdits();
  if (adjacentId) openItem(adjacentId);
  else closeViewer();
}

// Every way to leave an item, including Back, changes `requestedItemId`, so the prompt is here.
watchState(["requestedItemId"], async () => {
  const previousId = state.viewerItemId;
  if (state.requestedItemId === previousId || $("#prompt").open) return;
  if (hasUnsavedEdits()) {
    if (!dialog.open) dialog.showModal(); // Escape has closed it
    if (!(await resolveUnsavedEdits())) {
      return navigate({ requestedItemId: previousId }, { replace: Boolean(state.requestedItemId) });
    }
  }
  discardEdits();
  updateState({ viewerItemId: state.requestedItemId });
  if (state.requestedItemId) return;
  dialog.close();
  focusTile(getList(), previousId);
});

watchState(["viewerItemId"], () => {
  lastIndex = -1;
  renderArrows();
  listObserver.disconnect();
  listObserver.observe(getList(), { childList: true });
  if (state.viewerItemId && !dialog.open) dialog.showModal();
});

createLoader("#item-image", ["viewerItemId"], async (signal) => {
  $("#viewer-image").removeAttribute("src");
  if (!state.viewerItemId) return;
  const request = { path: getItemImagePath(state.viewerItemId), params: { size: IMAGE_SIZE } };
  await setImageBlob($("#viewer-image"), await sendRequest(request, signal));
});

addListener(
  "#item-delete",
  "click",
  ignoreDoubleClick(() => getFormItem() && deleteItem(getFormItem())),
);
addListener("#item-similar", "click", async () => {
  if (hasUnsavedEdits() && !(await resolveUnsavedEdits())) return;
  const query = { ...EMPTY_QUERY, queryItemId: state.viewerItemId };
  navigate({ ...query, view: "search", requestedItemId: "" }, { replace: true });
});
addListener("#previous", "click", () => openItem(getAdjacentId(-1)));
addListener("#next", "click", () => openItem(getAdjacentId(1)));
addListener(dialog, "close", () => dialog.open || closeViewer());
addListener(document, "keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const isTopmost = $$("dialog[open]").at(-1) === dialog;
  if (isTopmost && step && !event.altKey && !isTextInputEvent(event)) openItem(getAdjacentId(step));
});
