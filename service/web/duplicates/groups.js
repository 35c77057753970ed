// The Duplicates view: shows each group of copies with the fields in which they conflict.

import { fetchAllPages, getNextPageRequest, sendRequest } from "../core/api.js";
import { promptConfirmation } from "../core/dialogs.js";
import {
  $,
  addListener,
  cloneTemplate,
  createButton,
  createElement,
  ignoreDoubleClick,
} from "../core/dom.js";
import { formatCount, formatFieldValue, joinParts } from "../core/format.js";
import { renderList } from "../core/lists.js";
import { showNotice } from "../core/notices.js";
import { createPaginator } from "../core/pagination.js";
import { state, watchState } from "../core/state.js";
import { isWritable } from "../gallery/collections.js";
import { formatItemSize, getFilePath, getId, getItemName } from "../gallery/items.js";
import { createTile } from "../gallery/tiles.js";
import { describeFilters, FILTER_KEYS, getFilterParams } from "../search/filters.js";
import { describeRemovedCopies, planMerge, runMerges } from "./merge.js";

const METADATA_PREFIX = "metadata.";

const buildFirstRequest = () => ({ path: "/duplicates", params: getFilterParams() });

createPaginator("#duplicates", {
  view: "duplicates",
  keys: FILTER_KEYS,
  stateKey: "duplicates",
  buildFirstRequest,
  async fetchPage(request, signal) {
    const response = await sendRequest(request, signal);
    return { entries: response.groups, nextRequest: getNextPageRequest(request, response) };
  },
});

// A group's copies share `conflicts`, each "collection", "label", "name" or "metadata.KEY".
const hasConflicts = ([{ conflicts }]) => conflicts.length > 0;
const getFileName = (item) => getFilePath(item) || getItemName(item);

// Returns a [field name, formatted value] pair for each of `item.conflicts`.
const getConflictingFields = (item) =>
  item.conflicts.map((conflict) => {
    const isMetadata = conflict.startsWith(METADATA_PREFIX);
    const name = isMetadata ? conflict.slice(METADATA_PREFIX.length) : conflict;
    return [name, formatFieldValue((isMetadata ? item.metadata : item)[name] ?? "none")];
  });

const formatConflictingFields = (item) =>
  getConflictingFields(item).map(([name, value]) => `${name}: ${value}`);

function confirmConflictingMerge({ keptItem, removedItems }) {
  const createLine = (action, item) =>
    createElement(
      "li",
      {},
      createElement("strong", {}, `${action} ${getFileName(item)}`),
      createElement("p", {}, joinParts(formatConflictingFields(item))),
    );
  const lines = [
    createLine("Keep", keptItem),
    ...removedItems.map((item) => createLine("Remove", item)),
  ];
  const list = createElement("ul", { className: "stack" }, ...lines);
  return promptConfirmation("These copies have different values", list, "Merge anyway");
}

async function mergeGroup(group, keptItem) {
  const merge = planMerge(group, keptItem);
  if (!hasConflicts(group) || (await confirmConflictingMerge(merge))) runMerges([merge]);
}

async function mergeAllGroups() {
  const groups = await fetchAllPages(buildFirstRequest(), "groups");
  const merges = groups.filter((group) => !hasConflicts(group)).map((group) => planMerge(group));
  const skippedCount = groups.length - merges.length;
  const skippedText =
    skippedCount && `Skipping ${formatCount(skippedCount, "group")} with different values.`;
  if (!merges.length)
    return showNotice({ text: joinParts(["Nothing to merge.", skippedText], " ") });
  const title = `Keep the best of ${formatCount(merges.length, "group")}?`;
  const text = joinParts(
    [`That moves ${describeRemovedCopies(merges)} to the trash.`, skippedText],
    " ",
  );
  if (await promptConfirmation(title, text, "Keep the best")) runMerges(merges);
}

function createCopyTile(list, initialItem, onKeep) {
  const tile = createTile(list, initialItem);
  const badge = createElement("span", { className: "badge" }, "Best");
  const size = createElement("p", { className: "detail" });
  const conflicts = createElement("p", { className: "detail conflicts" });
  const location = createElement("p", { className: "detail muted" });
  const keepButton = createButton("Keep only this");
  tile.element.append(badge, size, conflicts, location, keepButton);

  function update(item) {
    tile.update(item);
    badge.hidden = !item.best;
    size.textContent = joinParts([formatItemSize(item), item.reduced && "stored reduced"]);
    conflicts.textContent = formatConflictingFields(item).join("\n");
    location.textContent = `${getFileName(item)} in “${item.collection}”`;
    keepButton.ariaLabel = `Keep only ${getFileName(item)}`;
    keepButton.hidden = !isWritable(item);
    keepButton.onclick = ignoreDoubleClick(() => onKeep(item));
  }

  return { element: tile.element, update };
}

function createGroupCard() {
  const element = cloneTemplate("#group-template");
  const list = $("ul", element);
  let group;
  const keepItem = (item) => mergeGroup(group, item);
  $("button", element).onclick = ignoreDoubleClick(() => mergeGroup(group));

  function update(items) {
    group = items;
    $("h3", element).textContent = `${items.length.toLocaleString()} alike`;
    renderList(list, items, getId, (item) => createCopyTile(list, item, keepItem));
  }

  return { element, update };
}

watchState(["duplicates"], () => {
  if (!state.duplicates) return;
  const { entries: groups, nextRequest } = state.duplicates;
  renderList($("#groups"), groups, ([firstItem]) => firstItem.id, createGroupCard);
  const countText = `${formatCount(groups.length, "group")}${nextRequest ? " so far" : ""}`;
  $("#group-count").textContent = groups.length ? joinParts([countText, ...describeFilters()]) : "";
  $("#merge-all").hidden = groups.length < 2;
  $("#no-duplicates").hidden = groups.length > 0 || Boolean(nextRequest);
});

addListener("#merge-all", "click", ignoreDoubleClick(mergeAllGroups));
