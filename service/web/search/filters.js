// The filters by collection, label and metadata, which apply to browsing, searches and duplicates.

import {
  $,
  addListener,
  cloneTemplate,
  createButton,
  createElement,
  getNormalizedValue,
} from "../core/dom.js";
import { renderList } from "../core/lists.js";
import { EMPTY_FILTERS, navigate } from "../core/router.js";
import { state, watchState } from "../core/state.js";
import {
  countLabels,
  getUserCollections,
  resolveCollections,
  SAMPLES,
} from "../gallery/collections.js";
import {
  buildWhereJson,
  describeCondition,
  editConditions,
  getConditions,
  OPERATORS,
} from "./conditions.js";

export const FILTER_KEYS = ["collection", "labels", "where"];

const MAX_LISTED_LABELS = 40;

export const getFilterParams = () => ({
  collection: state.collection,
  label: state.labels,
  where: buildWhereJson(),
});

// Returns a phrase for each active filter.
export const describeFilters = () =>
  [
    state.collection && `in ${state.collection}`,
    state.labels.length && `labelled ${state.labels.join(" or ")}`,
    ...getConditions().map(describeCondition),
  ].filter(Boolean);

// `choices` are {value, name, count, checked}. Calls `onChange(value, checked)`.
function renderChoices(selector, inputType, choices, onChange) {
  function createChoiceRow({ value }) {
    const element = cloneTemplate("#choice-template");
    const input = Object.assign($("input", element), { type: inputType, name: selector });
    input.onchange = () => onChange(value, input.checked);
    const update = ({ name = value, count, checked }) => {
      input.checked = checked;
      $(".name", element).textContent = name;
      $(".count", element).textContent = count.toLocaleString();
    };
    return { element, update };
  }

  renderList($(selector), choices, ({ value }) => value, createChoiceRow);
}

function renderCollectionFilter() {
  const userCollections = getUserCollections();
  const choices = (state.collections ?? []).map(({ name, count }) => ({ value: name, count }));
  const selected = state.collection || (!userCollections.length && choices.length ? SAMPLES : "");
  if (selected && !choices.some(({ value }) => value === selected)) {
    choices.push({ value: selected, count: 0 });
  }
  if (userCollections.length || selected !== SAMPLES) {
    const count = userCollections.reduce((sum, collection) => sum + collection.count, 0);
    choices.unshift({ value: "", name: "All your images", count });
  }
  for (const choice of choices) choice.checked = choice.value === selected;
  const selectCollection = (collection) => navigate({ collection, labels: [] });
  renderChoices("#collections", "radio", choices, selectCollection);
}

function toggleLabel(label, isChecked) {
  const otherLabels = state.labels.filter((other) => other !== label);
  navigate({ labels: isChecked ? [...otherLabels, label] : otherLabels });
}

function renderLabelFilter() {
  const counts = countLabels(resolveCollections(state.collection));
  const searchText = $("#find-label").value.toLowerCase();
  const matches = [...counts.keys()].filter((label) => label.toLowerCase().includes(searchText));
  const labels = new Set([...matches.slice(0, MAX_LISTED_LABELS), ...state.labels]);
  const choices = [...labels].map((value) => ({
    value,
    count: counts.get(value) ?? 0,
    checked: state.labels.includes(value),
  }));
  renderChoices("#label-filter", "checkbox", choices, toggleLabel);
  $("#find-label").hidden = counts.size <= MAX_LISTED_LABELS && !searchText;
  $("#label-group").hidden = !counts.size && !state.labels.length;
}

function createConditionChip(condition) {
  const text = describeCondition(condition);
  const remove = () => navigate({ where: editConditions({ remove: condition }) });
  const chip = createButton(text, remove, { className: "chip", ariaLabel: `Remove ${text}` });
  return { element: createElement("li", {}, chip) };
}

watchState(["collections", ...FILTER_KEYS], () => {
  renderCollectionFilter();
  renderLabelFilter();
  renderList($("#conditions"), getConditions(), describeCondition, createConditionChip);
  $("#clear-filters").hidden = !state.labels.length && !state.where.length;
  $("#filter-summary").textContent = describeFilters().join(", ");
});

$("#operator").append(...Object.keys(OPERATORS).map((name) => createElement("option", {}, name)));
addListener("#find-label", "input", renderLabelFilter);
addListener("#clear-filters", "click", () => navigate(EMPTY_FILTERS));
addListener("#condition", "submit", ({ target }) => {
  const field = getNormalizedValue($("#field"));
  const add = { field, operator: $("#operator").value, value: $("#operand").value };
  navigate({ where: editConditions({ add }) });
  target.reset();
});

// The filters are a sidebar in a wide viewport, and collapsed above the results in a narrow one.
const wideViewport = matchMedia("(min-width: 52rem)");
wideViewport.onchange = () => ($("#filters").open = wideViewport.matches);
wideViewport.onchange();
