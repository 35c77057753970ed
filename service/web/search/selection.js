// The toolbar that labels, moves or deletes the selected results.

import { fetchAllPages } from "../core/api.js";
import { promptName } from "../core/dialogs.js";
import { $, addListener, addShortcut } from "../core/dom.js";
import { showError } from "../core/notices.js";
import { state, updateState, watchState } from "../core/state.js";
import { isWritable } from "../gallery/collections.js";
import { deleteItems, moveItems, relabelItems } from "../gallery/edits.js";
import { getId } from "../gallery/items.js";
import { focusTile, getTileIds } from "../gallery/tiles.js";
import { buildSearchRequest, SEARCH_KEYS } from "./query.js";

const BUTTONS_BY_KEY = {
  Escape: "#select-none",
  Delete: "#delete-selected",
  l: "#label-selected",
  m: "#move-selected",
};

let fetchedItems = []; // from "Select all", which includes items that are not rendered
let pendingSelectAll = Promise.resolve();

function getSelectedItems() {
  const items = [...fetchedItems, ...(state.results?.entries ?? [])];
  const itemsById = new Map(items.map((item) => [item.id, item]));
  return state.selectedIds
    .map((id) => itemsById.get(id))
    .filter((item) => item && isWritable(item));
}

function clearSelection() {
  fetchedItems = [];
  updateState({ selectedIds: [] });
}

// A search ranks the entire gallery, so there "all" means the loaded results.
async function selectAll() {
  const { entries, nextRequest, path, query } = state.results;
  const hasUnloadedItems = nextRequest && path === "/gallery";
  const items = hasUnloadedItems ? await fetchAllPages(buildSearchRequest(), "items") : entries;
  const isStale = query !== state.results.query || !state.selectedIds.length;
  if (isStale) return;
  fetchedItems = items;
  updateState({ selectedIds: items.map(getId) });
}

// Focuses the last selected tile. If that tile is then removed, `renderList` moves the focus on.
function closeToolbar() {
  const renderedIds = new Set(getTileIds($("#items")));
  const lastId = state.selectedIds.findLast((id) => renderedIds.has(id));
  focusTile($("#items"), lastId, { preventScroll: true });
  clearSelection();
}

async function applyToSelection(action) {
  await pendingSelectAll;
  const items = getSelectedItems();
  closeToolbar();
  if (items.length) action(items);
}

async function labelSelection() {
  const options = { placeholder: "Empty for none", datalistId: "known-labels", required: false };
  const label = await promptName("New label", options);
  if (label !== null) applyToSelection((items) => relabelItems(items, label));
}

async function moveSelection() {
  const options = { placeholder: "Old or new", datalistId: "known-collections" };
  const collection = await promptName("Move to collection", options);
  if (collection) applyToSelection((items) => moveItems(items, collection));
}

// An item that leaves the results is deselected.
watchState([...SEARCH_KEYS, "view"], clearSelection);
watchState(["results"], () => updateState({ selectedIds: getSelectedItems().map(getId) }));

watchState(["selectedIds", "results"], () => {
  const { total, entries = [] } = state.results ?? {};
  const selectedCount = state.selectedIds.length;
  $("#selection").hidden = !selectedCount;
  $("#selected-count").textContent = `${selectedCount.toLocaleString()} selected`;
  $("#select-all").textContent =
    `Select all ${total?.toLocaleString() ?? `${entries.length} shown`}`;
  $("#items").classList.toggle("selecting", selectedCount > 0);
});

addListener("#select-all", "click", () => {
  pendingSelectAll = selectAll().catch((error) => showError(error.message));
});
addListener("#select-none", "click", closeToolbar);
addListener("#delete-selected", "click", () => applyToSelection(deleteItems));
addListener("#label-selected", "click", labelSelection);
addListener("#move-selected", "click", moveSelection);
for (const [key, selector] of Object.entries(BUTTONS_BY_KEY)) {
  addShortcut(key, (event) => {
    if (!state.selectedIds.length) return;
    event.preventDefault();
    $(selector).click();
  });
}
