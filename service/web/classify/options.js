// Selects what classifies the input image: a few-shot classifier, zero-shot labels, or tags.

import { $, addListener } from "../core/dom.js";
import { renderSelect } from "../core/lists.js";
import { navigate } from "../core/router.js";
import { state, updateState, watchState } from "../core/state.js";
import {
  countLabels,
  getUserCollections,
  hasClassifier,
  resolveCollections,
} from "../gallery/collections.js";

export const isTeachView = () => state.view === "teach";

// Returns the collection that classifies, or "" for zero-shot labels.
export function getClassifierName() {
  if (!isTeachView()) return state.classifier;
  return hasClassifier() ? state.collection : "";
}

export const getZeroShotLabels = () =>
  state.prompts.labels.length ? state.prompts.labels : state.model.labels;

// Returns null if there is no image, or no label to predict.
export function buildPredictionRequest() {
  const { image, mode, prompts } = state;
  const collection = getClassifierName();
  if (!image) return null;
  if (collection) {
    const hasExamples = countLabels(resolveCollections(collection)).size > 0;
    return hasExamples ? { path: "/classify", image, params: { collection } } : null;
  }
  if (isTeachView() || !getZeroShotLabels().length) return null;
  return { path: mode === "tags" ? "/tag" : "/classify", image, params: prompts };
}

// A row pasted from a spreadsheet has tabs. Commas separate only if there is no tab or line break.
function parseLabels(text) {
  const separator = /[\n\t]/.test(text.trim()) ? /[\n\t]/ : ",";
  const labels = text.split(separator).map((label) => label.trim());
  return [...new Set(labels.filter(Boolean))];
}

// Classify defaults to the classifier that was last open in Teach.
watchState(["view", "collection"], () => {
  if (isTeachView() && hasClassifier())
    navigate({ classifier: state.collection }, { replace: true });
});

watchState(["view", "collections", "classifier", "prompts", "mode"], () => {
  const classifiers = getUserCollections().filter(({ labels }) => Object.keys(labels).length);
  const names = [...classifiers.map(({ name }) => name), state.classifier].filter(Boolean);
  const hasCustomLabels = state.prompts.labels.length || !state.model.labels.length;
  const options = [
    ["", hasCustomLabels ? "Your labels" : "The model’s labels"],
    ...names.map((name) => [name, `The classifier “${name}”`]),
  ];
  renderSelect("#classifier", options, state.classifier);
  $("#classifier-row").hidden = isTeachView() || !names.length;
  $("#modes").hidden = $("#prompts").hidden = isTeachView() || Boolean(state.classifier);
  $(`#modes [value=${state.mode}]`).checked = true;
});

watchState([], () => {
  const { labels, template, preprocessing } = state.model;
  $("#labels").defaultValue = labels.join("\n");
  $("#labels").placeholder = preprocessing === "ink" ? "odd\neven" : "cat\ndog\nbicycle";
  $("#template").placeholder = template;
  $("#prompts").open = !labels.length || state.prompts.labels.length > 0;
});

watchState(["prompts"], () => {
  $("#labels").value = getZeroShotLabels().join("\n");
  $("#template").value = state.prompts.template;
});

addListener("#classifier", "change", ({ target }) => navigate({ classifier: target.value }));
addListener("#modes", "change", ({ target }) => updateState({ mode: target.value }));
addListener("#prompts-form", "reset", () => updateState({ prompts: { labels: [], template: "" } }));
addListener("#prompts-form", "submit", () => {
  const { value, defaultValue } = $("#labels");
  const labels = value === defaultValue ? [] : parseLabels(value);
  updateState({ prompts: { labels, template: $("#template").value } });
});
