// Renders the result list of the Search view.

import { createCommandBox } from "../core/curl.js";
import { $, addListener, createButton, createElement } from "../core/dom.js";
import { formatCount, joinParts } from "../core/format.js";
import { renderList, renderSelect } from "../core/lists.js";
import { navigate } from "../core/router.js";
import { state, watchState } from "../core/state.js";
import { SAMPLES } from "../gallery/collections.js";
import { createTile } from "../gallery/tiles.js";
import { editConditions } from "./conditions.js";
import { DATE_FIELD, getField, getFieldNames } from "./fields.js";
import { createFilterHints } from "./filter-hints.js";
import { describeFilters } from "./filters.js";
import { createHighlightLines } from "./highlights.js";
import { buildSearchRequest, isQueryImageMissing, SEARCH_KEYS } from "./query.js";
import { hasQuery } from "./search-box.js";

const CURL_PAGE_SIZE = 5;
const renderCommand = createCommandBox("#search-command");

function describeResults({ entries, total, pending }) {
  const noun = entries[0].collection === SAMPLES ? "sample" : "image";
  return joinParts([
    total === undefined ? "Best matches first" : formatCount(total, noun),
    ...describeFilters(),
    hasQuery() && state.negativeText && `away from ${state.negativeText}`,
    pending && `${formatCount(pending, "image")} not yet searchable`,
  ]);
}

// Uses the date as written, which is the photographer's local time, and ignores time zones.
function formatMonth({ metadata }) {
  const [, year, month] = /^(\d{4})-(\d\d)/.exec(metadata[DATE_FIELD]) ?? [];
  if (!year) return "No date";
  return new Date(year, month - 1).toLocaleDateString([], { month: "long", year: "numeric" });
}

// Returns the heading of the section that `item` belongs to, or null if the list has no sections.
function getSectionHeading(item, { path, entries, words_only: isKeywordSearch }) {
  if (path === "/gallery") return state.sort ? formatMonth(item) : null;
  if (path !== "/search") return null;
  if (item.full_match) return "Full matches";
  if (entries[0].full_match) return isKeywordSearch ? "Partial matches" : "Other results";
  const ranking = isKeywordSearch ? "These match in part" : "These are the most similar images";
  return `No name, label or field matches in full. ${ranking}.`;
}

function createGroupButton({ metadata, group_size: groupSize }) {
  const field = state.groupBy;
  const value = String([metadata[field]].flat()[0]);
  const where = editConditions({ add: { field, operator: "is", value } });
  return createButton(formatCount(groupSize, "image"), () => navigate({ where, groupBy: "" }), {
    className: "link group-size",
    ariaLabel: `Show the ${groupSize} images with ${field} ${value}`,
  });
}

function createResultTile(initialItem) {
  const tile = createTile($("#items"), initialItem, { isSelectable: true });
  const details = tile.element.appendChild(createElement("div", { className: "matches muted" }));
  let renderedItem;

  function update(item) {
    tile.update(item);
    if (item === renderedItem) return; // only the selection has changed
    renderedItem = item;
    tile.element.classList.toggle("full-match", Boolean(item.full_match));
    // Partial matches are marked only where they are the sole reason for a result.
    const hasHighlights = item.full_match || state.results.words_only;
    details.replaceChildren(...(hasHighlights ? createHighlightLines(item) : []));
    if (item.group_size > 1) details.append(createGroupButton(item));
  }

  return { element: tile.element, update };
}

// A row is an item or the text of a heading.
const isHeading = (row) => typeof row === "string";

function createRow(row) {
  if (!isHeading(row)) return createResultTile(row);
  return { element: createElement("li", { className: "section" }, createElement("h3", {}, row)) };
}

watchState(["results", "selectedIds"], () => {
  if (!state.results) return;
  // `renderList` drops repeated keys, so each heading appears once, before its first item.
  const rows = state.results.entries.flatMap((item) => [
    getSectionHeading(item, state.results),
    item,
  ]);
  const getKey = (row) => (isHeading(row) ? `/${row}` : row.id); // an id never contains "/"
  renderList($("#items"), rows.filter(Boolean), getKey, createRow);
});

// Returns the reason for an empty list, or null if the gallery itself is empty.
function explainEmptyResults({ hasWrongModel, words_only: isKeywordSearch }) {
  if (hasWrongModel) return `This search needs the model ${state.requiredModel}`;
  if (isKeywordSearch) return "No image has these words";
  return describeFilters().length ? "No image passes these filters" : null;
}

watchState(["results", "fields", "collections"], () => {
  if (!state.results) return;
  const { entries, confident, hasWrongModel, words_only: isKeywordSearch } = state.results;
  const isEmpty = !entries.length;
  const emptyReason = explainEmptyResults(state.results);
  $("#total").textContent = isEmpty ? "" : describeResults(state.results);
  $("#words-only").hidden = !isKeywordSearch || hasWrongModel;
  $("#poor-fit").hidden = isEmpty || isKeywordSearch || confident !== false;
  $("#no-match").hidden = !isEmpty || !emptyReason;
  $("#no-match h2").textContent = emptyReason;
  $("#filter-hints").replaceChildren(...createFilterHints());
  $("#no-images").hidden = !isEmpty || Boolean(emptyReason);
});

watchState([...SEARCH_KEYS, "fields"], () => {
  renderCommand(isQueryImageMissing() ? null : buildSearchRequest(CURL_PAGE_SIZE));
  $("#sort").hidden = hasQuery() || !(getField(DATE_FIELD) || state.sort);
  $("#sort").value = state.sort;
  const fieldNames = [...getFieldNames(), state.groupBy].filter(Boolean);
  const groupOptions = fieldNames.map((name) => [name, `One per ${name}`]);
  renderSelect("#group-by", [["", "Every image"], ...groupOptions], state.groupBy);
  $("#group-by").hidden = !hasQuery() || !fieldNames.length;
});

addListener("#sort", "change", ({ target }) => navigate({ sort: target.value }));
addListener("#group-by", "change", ({ target }) => navigate({ groupBy: target.value }));
addListener("#show-command", "click", ({ target }) => {
  $("#search-command").hidden = !$("#search-command").hidden;
  target.ariaExpanded = !$("#search-command").hidden;
});
