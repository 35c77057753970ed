// Loads the metadata fields of the selected collection, for the filters' suggestions and dates.

import { sendRequest } from "../core/api.js";
import { $, addListener, setDatalistOptions } from "../core/dom.js";
import { createLoader } from "../core/loader.js";
import { navigate } from "../core/router.js";
import { state, updateState, watchState } from "../core/state.js";
import { editConditions, getConditions } from "./conditions.js";

export const DATE_FIELD = "taken";

const FILTERED_VIEWS = ["search", "duplicates"];
const DATE_OPERATORS_BY_INPUT = { "#taken-from": "at least", "#taken-to": "at most" };
let loadedCacheKey = null;

export const getField = (name) => state.fields?.find((field) => field.name === name);
export const getFieldNames = () => (state.fields ?? []).map(({ name }) => name);
export const getCommonValues = (name) =>
  (getField(name)?.values ?? []).map(({ value }) => String(value));

// GET /fields scans every item, so it is requested only while the filters or the viewer need it.
createLoader(
  "#fields-status",
  ["galleryRevision", "collection", "view", "viewerItemId"],
  async (signal) => {
    const cacheKey = JSON.stringify([state.galleryRevision, state.collection]);
    const isNeeded = FILTERED_VIEWS.includes(state.view) || state.viewerItemId;
    if (!isNeeded || cacheKey === loadedCacheKey) return;
    const request = { path: "/fields", params: { collection: state.collection } };
    updateState({ fields: (await sendRequest(request, signal)).fields });
    loadedCacheKey = cacheKey;
  },
);

const findDateCondition = (operator) =>
  getConditions().find(
    (condition) => condition.field === DATE_FIELD && condition.operator === operator,
  );

watchState(["fields", "where"], () => {
  setDatalistOptions("#known-fields", getFieldNames());
  $("#date-group").hidden = !getField(DATE_FIELD);
  for (const [selector, operator] of Object.entries(DATE_OPERATORS_BY_INPUT)) {
    // Assigning to a focused date input would reset its caret.
    if ($(selector) === document.activeElement) continue;
    $(selector).value = findDateCondition(operator)?.value ?? "";
  }
});

addListener("#field", "input", ({ target }) =>
  setDatalistOptions("#known-values", getCommonValues(target.value)),
);
for (const [selector, operator] of Object.entries(DATE_OPERATORS_BY_INPUT)) {
  addListener(selector, "change", ({ target: { value } }) => {
    const remove = findDateCondition(operator);
    const where = editConditions({ add: value && { field: DATE_FIELD, operator, value }, remove });
    navigate({ where }, { replace: Boolean(remove) });
  });
}
