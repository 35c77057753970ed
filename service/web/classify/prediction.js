// Classifies the input image, and renders the prediction and its scores.

import { sendRequest } from "../core/api.js";
import { $, addListener, cloneTemplate, ignoreDoubleClick } from "../core/dom.js";
import { formatPercent } from "../core/format.js";
import { isBlankImage, setImageBlob } from "../core/images.js";
import { renderList } from "../core/lists.js";
import { createLoader } from "../core/loader.js";
import { navigate } from "../core/router.js";
import { state, updateState, watchState } from "../core/state.js";
import { describeRequiredModel, needsOtherModel } from "../gallery/required-model.js";
import { renderCommand, renderResultBadge } from "../input/preview.js";
import { countClassImages } from "../teach/class-names.js";
import {
  buildPredictionRequest,
  getClassifierName,
  getZeroShotLabels,
  isTeachView,
} from "./options.js";
import { findSavedItem, getSavedItem, saveInputImage } from "./save-image.js";

const MAX_SCORE_ROWS = 10; // in Classify. Teach lists every class, as any can be the correction

// `collections` reloads after every change to the gallery, so a new example takes effect at once.
const INPUT_KEYS = ["view", "image", "mode", "prompts", "classifier", "collection", "collections"];

const isActive = () => ["classify", "teach"].includes(state.view);
const hasWrongModel = () => getClassifierName() && needsOtherModel(getClassifierName());

createLoader("#prediction-body", INPUT_KEYS, async (signal) => {
  if (!isActive()) return;
  const { image } = state;
  const request = hasWrongModel() ? null : buildPredictionRequest();
  renderCommand(request);
  const [response, modelInput] = await Promise.all([
    request && sendRequest(request, signal),
    image && sendRequest({ path: "/preview", image }, signal),
  ]);
  const isBlank = Boolean(modelInput) && (await isBlankImage(modelInput));
  const item = image && (await findSavedItem(image, response?.example, signal));
  signal.throwIfAborted();
  updateState({
    prediction: { response, modelInput, isBlank },
    processedImage: image,
    savedImage: { image, item },
  });
});

// Returns {note, suggestsReadView}: why no label is confident, and what to try.
function explainLowConfidence(label, isBlank) {
  if (isBlank) return { note: "The image is blank, or too faint. Try another." };
  const closest = `The closest is “${label}”.`;
  if (getClassifierName()) {
    const advice = "If it belongs to a class, add it as an example.";
    return { note: `It is like none of the examples. ${closest} ${advice}` };
  }
  if (!state.prompts.labels.length && /^\d$/.test(label)) {
    return { note: `It does not look like one digit. ${closest}`, suggestsReadView: true };
  }
  return { note: `No label fits well. ${closest} Try other labels.` };
}

// Each summarize function returns {headline, note, isUncertain, rows}. A row is
// {label, probability, isPredicted}.
function summarizeClassification({ label, probability, confident, scores }, isBlank) {
  if (confident) {
    const rows = scores.map((score) => ({ ...score, isPredicted: score.label === label }));
    return { headline: label, note: `${formatPercent(probability, 1)} likely`, rows };
  }
  // The softmax assumes that one label is correct, so it can be 99.9% when none fits. Only the
  // ranking is meaningful then.
  const rows = scores.map((score) => ({ label: score.label }));
  return { headline: "Not sure", isUncertain: true, rows, ...explainLowConfidence(label, isBlank) };
}

function summarizeTags({ tags }) {
  const rows = tags
    .map((tag) => ({ ...tag, isPredicted: tag.present }))
    .sort((a, b) => b.probability - a.probability);
  const presentLabels = rows.filter((tag) => tag.present).map(({ label }) => label);
  return {
    headline: presentLabels.join(", ") || "No tags",
    note: `${presentLabels.length} of ${tags.length} present. Each is judged by itself.`,
    isUncertain: !presentLabels.length,
    rows,
  };
}

function getPlaceholderNote() {
  if (hasWrongModel()) return describeRequiredModel();
  if (isTeachView()) {
    return state.image ? "Say which class this is." : "Try an image, and correct the prediction.";
  }
  if (state.classifier && state.image) return "This classifier has no examples yet.";
  const hasLabels = state.classifier || getZeroShotLabels().length;
  return hasLabels ? "The prediction appears here." : "Type some labels to choose between.";
}

function summarizePrediction({ response, isBlank }) {
  if (response?.tags) return summarizeTags(response);
  if (response) return summarizeClassification(response, isBlank);
  const labels = isTeachView() || state.classifier ? [] : getZeroShotLabels();
  return { headline: "", note: getPlaceholderNote(), rows: labels.map((label) => ({ label })) };
}

function appendUnscoredClasses(rows) {
  const scoredLabels = new Set(rows.map(({ label }) => label));
  const unscoredLabels = [...countClassImages().keys()].filter((label) => !scoredLabels.has(label));
  return [...rows, ...unscoredLabels.map((label) => ({ label }))];
}

function createScoreRow({ label }) {
  const element = cloneTemplate("#score-template");
  const correctButton = $("button", element);
  $(".name", element).textContent = $(".name", element).title = label;
  correctButton.ariaLabel = `This is ${label}`;
  correctButton.onclick = ignoreDoubleClick(() => saveInputImage(label));

  function update({ probability, isPredicted = false }) {
    const percentage = probability === undefined ? "" : formatPercent(probability, 1);
    element.classList.toggle("predicted", isPredicted);
    $(".bar", element).style.setProperty("--probability", percentage || "0%");
    $(".probability", element).textContent = percentage;
    correctButton.hidden = !isTeachView() || !state.image;
    correctButton.textContent = getSavedItem()?.label === label ? "Taught ✓" : "It’s this";
  }

  return { element, update };
}

watchState(["view", "prediction", "savedImage", "namedClasses"], () => {
  if (!isActive()) return;
  const summary = summarizePrediction(state.prediction ?? {});
  const { headline, note, isUncertain = false, suggestsReadView, rows } = summary;
  renderResultBadge(headline, isUncertain);
  $("#prediction-headline").textContent = headline;
  $("#prediction-headline").classList.toggle("short", headline.length <= 2);
  $("#prediction-note").textContent = note;
  $("#open-read-view").hidden = !suggestsReadView;
  const listedRows = isTeachView() ? appendUnscoredClasses(rows) : rows.slice(0, MAX_SCORE_ROWS);
  renderList($("#scores"), listedRows, ({ label }) => label, createScoreRow);
});

watchState(["prediction"], () => {
  const modelInput = state.prediction?.modelInput;
  $("#model-input").hidden = !modelInput;
  if (modelInput) setImageBlob($("#model-input img"), modelInput);
});

addListener("#open-read-view", "click", () => navigate({ view: "read" }));
