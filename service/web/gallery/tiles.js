// Gallery items as tiles, which open in the viewer and can be selected.

import { $, $$, cloneTemplate } from "../core/dom.js";
import { getItemImagePath, loadThumbnail } from "../core/images.js";
import { renderList } from "../core/lists.js";
import { navigate } from "../core/router.js";
import { state, updateState } from "../core/state.js";
import { isWritable } from "./collections.js";
import { getFilePath, getId, getItemName } from "./items.js";

let lastToggledId = null;

export const getTileIds = (list) => $$(".tile", list).map((tile) => tile.dataset.id);

export const focusTile = (list, id, options) =>
  $(`[data-id="${CSS.escape(id)}"] button`, list)?.focus(options);

// With Shift, toggles the range from the previously toggled tile to `id`.
function toggleSelection(list, id, { shiftKey }) {
  const ids = getTileIds(list);
  const anchorId = shiftKey && ids.includes(lastToggledId) ? lastToggledId : id;
  const bounds = [ids.indexOf(id), ids.indexOf(anchorId)];
  const range = new Set(ids.slice(Math.min(...bounds), Math.max(...bounds) + 1));
  const otherIds = state.selectedIds.filter((selectedId) => !range.has(selectedId));
  updateState({ selectedIds: state.selectedIds.includes(id) ? otherIds : [...otherIds, ...range] });
  lastToggledId = id;
}

// Returns a row for `renderList`. The viewer's arrow buttons step through the tiles in `list`.
export function createTile(list, { id }, { isSelectable = false } = {}) {
  const element = cloneTemplate("#tile-template");
  const [openButton, checkbox] = [$("button", element), $("input", element)];
  element.dataset.id = id;
  loadThumbnail($(".frame", element), getItemImagePath(id));
  checkbox.onclick = (event) => toggleSelection(list, id, event);
  openButton.onclick = (event) => {
    if (!checkbox.hidden && (state.selectedIds.length || event.shiftKey)) {
      return toggleSelection(list, id, event);
    }
    updateState({ viewerList: list });
    navigate({ requestedItemId: id });
  };

  function update(item) {
    const name = getItemName(item);
    const labelSuffix = item.name && item.label ? `, labelled ${item.label}` : "";
    openButton.title = getFilePath(item) || name;
    openButton.ariaLabel = `Open ${name}${labelSuffix}`;
    checkbox.ariaLabel = `Select ${name}`;
    checkbox.hidden = !isSelectable || !isWritable(item);
    checkbox.checked = state.selectedIds.includes(id);
    $(".name", element).textContent = item.label ?? item.name ?? "";
    $(".name", element).classList.toggle("muted", item.label === null);
    // /search also ranks by keywords, so its similarities alone would appear unsorted.
    $(".score", element).textContent = item.matched ? "" : (item.similarity?.toFixed(2) ?? "");
  }

  return { element, update };
}

export const renderTiles = (list, items) =>
  renderList(list, items, getId, (item) => createTile(list, item));
