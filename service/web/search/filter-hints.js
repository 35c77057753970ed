// Explains why the filters match no item, and suggests corrections.

import { createButton, createElement } from "../core/dom.js";
import { navigate } from "../core/router.js";
import { state } from "../core/state.js";
import { countLabels, resolveCollections } from "../gallery/collections.js";
import { editConditions, getConditions, isNumeric } from "./conditions.js";
import { DATE_FIELD, getCommonValues, getField, getFieldNames } from "./fields.js";

const MAX_SUGGESTIONS = 8;

const findCaseVariants = (candidates, text) =>
  candidates.filter(
    (candidate) => candidate !== text && candidate.toLowerCase() === text.toLowerCase(),
  );

// Returns the Jaccard index of two strings' character sets, which stays high after a typo.
function computeSimilarity(...texts) {
  const [a, b] = texts.map((text) => new Set(text.toLowerCase()));
  return [...a].filter((character) => b.has(character)).length / new Set([...a, ...b]).size;
}

const sortBySimilarity = (candidates, text) =>
  candidates.toSorted((a, b) => computeSimilarity(b, text) - computeSimilarity(a, text));

function createHint(message, suggestions = [], onSelect = null) {
  const buttons = suggestions
    .slice(0, MAX_SUGGESTIONS)
    .map((suggestion) => createButton(suggestion, () => onSelect(suggestion)));
  return createElement("li", {}, createElement("p", {}, message), ...buttons);
}

function explainCondition(condition) {
  const { field: name, operator, value } = condition;
  const replaceCondition = (changes) =>
    navigate({ where: editConditions({ add: { ...condition, ...changes }, remove: condition }) });
  const field = getField(name);
  if (!field) {
    const names = sortBySimilarity(getFieldNames(), name);
    const question = names.length ? " Did you mean one of these?" : "";
    const message = `No image has a field “${name}”.${question}`;
    return createHint(message, names, (suggestion) => replaceCondition({ field: suggestion }));
  }

  const hasOnlyType = (expectedType) => field.types.every((type) => type === expectedType);
  if (hasOnlyType("number") && operator === "starts with") {
    return createHint(`“${name}” holds numbers. Use “is”, “at least” or “at most”.`);
  }
  if (hasOnlyType("number") && !isNumeric(value)) {
    return createHint(`“${name}” holds numbers, and “${value}” is not one. Write it like 19.90.`);
  }
  if (hasOnlyType("text") && operator.startsWith("at") && isNumeric(value) && name !== DATE_FIELD) {
    return createHint(`“${name}” is stored as text, which is compared letter by letter.`);
  }

  const replaceValue = (suggestion) => replaceCondition({ value: suggestion });
  const commonValues = getCommonValues(name);
  const caseVariants = findCaseVariants(commonValues, value);
  if (caseVariants.length) {
    return createHint(`Letter case counts in “${name}”.`, caseVariants, replaceValue);
  }
  if (operator !== "is" || commonValues.includes(value)) return null;
  const message = `The commonest values of “${name}”, in which letter case counts:`;
  return createHint(message, sortBySimilarity(commonValues, value), replaceValue);
}

function explainLabel(label) {
  const storedLabels = [...countLabels(resolveCollections(state.collection)).keys()];
  if (storedLabels.includes(label)) return null;
  const replaceLabel = (suggestion) =>
    navigate({ labels: state.labels.with(state.labels.indexOf(label), suggestion) });
  const message = `No image is labelled “${label}”.`;
  return createHint(message, findCaseVariants(storedLabels, label), replaceLabel);
}

// Returns an <li> for each filter that is probably a mistake.
export function createFilterHints() {
  if (!state.fields || !state.collections) return [];
  const hints = [...state.labels.map(explainLabel), ...getConditions().map(explainCondition)];
  return hints.filter(Boolean);
}
