// The Trash view: lists deleted items with their reason and expiry, and restores or erases them.

import { getNextPageRequest, sendRequest, sendWithTimeout } from "../core/api.js";
import { promptConfirmation } from "../core/dialogs.js";
import { $, addListener, cloneTemplate, ignoreDoubleClick } from "../core/dom.js";
import { formatCount, joinParts } from "../core/format.js";
import { loadThumbnail } from "../core/images.js";
import { renderList } from "../core/lists.js";
import { runOperation } from "../core/operations.js";
import { createPaginator } from "../core/pagination.js";
import { state, watchState } from "../core/state.js";
import { getFilePath, getItemName } from "./items.js";

const REASON_TEXTS = {
  deleted: "Deleted",
  duplicate: "Removed as a copy",
  pruned: "Its file was gone",
  replaced: "Its file was replaced",
};
const RESTORE = { verb: "restore", pastTense: "Restored", method: "POST", path: "/trash/restore" };
const ERASE = { verb: "erase", pastTense: "Erased", method: "DELETE", path: "/trash" };

const formatDay = (timestamp) =>
  new Date(timestamp).toLocaleDateString([], { day: "numeric", month: "short" });

createPaginator("#trash", {
  view: "trash",
  keys: [],
  stateKey: "trash",
  buildFirstRequest: (limit) => ({ path: "/trash", params: { limit } }),
  async fetchPage(request, signal) {
    const response = await sendRequest(request, signal);
    const nextRequest = getNextPageRequest(request, response);
    return { entries: response.items, total: response.total, nextRequest };
  },
});

// A selection is {name, count, params}: what the user saw, and the API filter for it.
const selectItem = (item) => ({ name: getItemName(item), count: 1, params: { entry: item.entry } });

// Entry numbers only increase, so `max_entry` excludes whatever was trashed after the listing.
function selectListedItems() {
  const { entries, total } = state.trash;
  return {
    name: formatCount(total, "image"),
    count: total,
    params: { max_entry: entries[0].entry },
  };
}

// Restoring is irreversible too: deleting the items again would change their reason and expiry.
function runTrashOperation({ verb, pastTense, method, path }, selection) {
  const operation = {
    verb,
    isIrreversible: true,
    describeTargets: ([{ name }]) => name,
    async apply({ params }) {
      const { restored, deleted } = await sendWithTimeout({ method, path, params });
      return restored ?? deleted;
    },
    describeResult: (subject, [count]) =>
      `${pastTense} ${count === selection.count ? subject : formatCount(count, "image")}.`,
    describeNoChange: (subject) => `Skipped ${subject}: no longer in the trash.`,
  };
  runOperation(operation, [selection]);
}

async function confirmAndErase(selection) {
  const title = `Erase ${selection.name}?`;
  const isConfirmed = await promptConfirmation(title, "This cannot be undone.", "Erase for good");
  if (isConfirmed) runTrashOperation(ERASE, selection);
}

function createTrashTile(item) {
  const element = cloneTemplate("#trashed-template");
  const selection = selectItem(item);
  loadThumbnail($(".frame", element), `/trash/${item.entry}/image`);
  element.title = getFilePath(item);
  $(".name", element).textContent = joinParts([item.name, item.label]);
  $(".reason", element).textContent = `${REASON_TEXTS[item.reason]}, ${formatDay(item.trashed_at)}`;
  $(".expiry", element).textContent =
    `Kept until ${item.expires_at ? formatDay(item.expires_at) : "erased"}`;
  $(".restore", element).ariaLabel = `Restore ${selection.name}`;
  $(".restore", element).onclick = ignoreDoubleClick(() => runTrashOperation(RESTORE, selection));
  $(".erase", element).ariaLabel = `Erase ${selection.name}`;
  $(".erase", element).onclick = () => confirmAndErase(selection);
  return { element };
}

watchState(["trash"], () => {
  if (!state.trash) return;
  const { entries, total } = state.trash;
  renderList($("#trashed"), entries, ({ entry }) => entry, createTrashTile);
  $("#trash-count").textContent = formatCount(total, "image");
  $("#trash .heading").hidden = !entries.length;
  $("#no-trash").hidden = entries.length > 0;
});

const restoreListedItems = () => runTrashOperation(RESTORE, selectListedItems());

addListener("#restore-all", "click", ignoreDoubleClick(restoreListedItems));
addListener("#empty-trash", "click", () => confirmAndErase(selectListedItems()));
