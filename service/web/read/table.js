// The editable table of the current file's numbers.

import { $, addListener, addShortcut, cloneTemplate, ignoreDoubleClick } from "../core/dom.js";
import { joinParts } from "../core/format.js";
import { renderList } from "../core/lists.js";
import { runAfterRender, state, updateState, watchState } from "../core/state.js";
import { loadCrop } from "./crops.js";
import {
  addNumber,
  correctCaption,
  correctText,
  deleteNumber,
  getVisibleNumbers,
  isUncertain,
  setConfirmed,
} from "./numbers.js";
import { getCurrentFile, selectFile } from "./ocr-files.js";

const DOUBT_TEXTS = {
  digit: "A digit is unclear.",
  letters: "It is joined to letters.",
  mark: "The digits are clear, but a point, comma or sign is not.",
};

export const describeDoubt = ({ doubt }) => DOUBT_TEXTS[doubt] ?? DOUBT_TEXTS.digit;

const listNumbers = () =>
  state.ocrFiles.flatMap((file) => file.numbers.map((number) => ({ file, number })));

function focusNumber(image, { id, page }) {
  selectFile(image, page);
  updateState({ highlightedNumberId: id });
  runAfterRender(() => {
    const input = $(`#numbers [data-id="${id}"] .text`);
    input?.focus();
    input?.select();
  });
}

export const addAndFocusNumber = (image, page, box = null) =>
  focusNumber(image, addNumber(image, page, box));

// Focuses the first uncertain number after the highlighted one, across files and wrapping around.
// With no highlighted number, starts at the current file. Returns whether there is one.
function focusNextUncertain() {
  const entries = listNumbers();
  const isCurrent = ({ file }) => file.image === state.image;
  const highlightedIndex = entries.findIndex(
    (entry) => isCurrent(entry) && entry.number.id === state.highlightedNumberId,
  );
  const start = highlightedIndex < 0 ? entries.findIndex(isCurrent) : highlightedIndex + 1;
  const next = [...entries.slice(start), ...entries].find(({ number }) => isUncertain(number));
  if (next) focusNumber(next.file.image, next.number);
  return Boolean(next);
}

function describeStatus(number) {
  if (isUncertain(number)) return describeDoubt(number);
  const isRetyped = number.original && number.original.text !== number.text;
  return isRetyped ? `Was read as ${number.original.text}.` : "";
}

// Calls `edit(file, number, ...values)` with the current state of the number `id`, if it exists.
// An input's change event can fire after the number's file has been deselected or replaced.
function applyEdit(id, edit, ...values) {
  const entry = listNumbers().find(({ number }) => number.id === id);
  if (entry) edit(entry.file, entry.number, ...values);
}

function createNumberRow(initialNumber) {
  const { id } = initialNumber;
  const element = cloneTemplate("#number-template");
  const [captionInput, textInput] = [$(".caption-text", element), $(".text", element)];
  const [checkbox, deleteButton] = [$("[type=checkbox]", element), $("button", element)];
  let renderedNumber;

  function commitText(file, number) {
    const text = textInput.value.trim();
    if (!text) textInput.value = number.text;
    else if (text !== number.text) correctText(file, number, text);
  }

  // Enter confirms the number. N skips it; as text, it would overwrite the selected number.
  function advanceOnKey(event) {
    if (!["Enter", "n"].includes(event.key) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    applyEdit(id, commitText);
    if (event.key === "Enter") {
      applyEdit(id, (file, number) => number.review || setConfirmed(file, number, true));
    }
    if (!focusNextUncertain()) $("#download").focus();
  }

  function highlight() {
    updateState({ highlightedNumberId: id, page: initialNumber.page });
    runAfterRender(() => $("#overlay .highlighted")?.scrollIntoView({ block: "nearest" }));
  }

  function update(number) {
    if (number === renderedNumber) return; // keeps text that the user is still typing
    renderedNumber = number;
    const labels = [number.row_label, number.column_label].filter(
      (label) => label !== number.caption,
    );
    element.classList.toggle("uncertain", isUncertain(number));
    captionInput.value = captionInput.title = number.caption ?? "";
    textInput.value = number.text;
    $(".labels", element).textContent = joinParts(labels);
    $(".status", element).textContent = describeStatus(number);
    checkbox.checked = Boolean(number.review);
    checkbox.disabled = ["corrected", "added"].includes(number.review);
    checkbox.ariaLabel = `Confirm ${number.text}`;
    deleteButton.ariaLabel = `Delete ${number.text}`;
  }

  element.dataset.id = id;
  $(".page", element).textContent = initialNumber.page;
  if (initialNumber.box) loadCrop($("canvas", element), getCurrentFile(), initialNumber);
  addListener(element, "focusin", highlight);
  addListener($("canvas", element), "click", () => textInput.focus());
  addListener(textInput, "change", () => applyEdit(id, commitText));
  addListener(textInput, "keydown", advanceOnKey);
  addListener(captionInput, "change", () =>
    applyEdit(id, correctCaption, captionInput.value.trim()),
  );
  addListener(checkbox, "change", () => applyEdit(id, setConfirmed, checkbox.checked));
  deleteButton.onclick = ignoreDoubleClick(() => applyEdit(id, deleteNumber));
  return { element, update };
}

watchState(["image", "ocrFiles"], () => {
  const file = getCurrentFile();
  const numbers = file ? getVisibleNumbers(file) : [];
  $("#numbers").hidden = !numbers.length;
  $("#numbers").classList.toggle("single-page", file?.pages.length === 1);
  $("#add-number").hidden = !file?.pages.length;
  $("#next-uncertain").hidden = !listNumbers().some(({ number }) => isUncertain(number));
  renderList($("#numbers tbody"), numbers, ({ id }) => id, createNumberRow);
});

addListener("#add-number", "click", () => addAndFocusNumber(state.image, state.page));
addListener("#next-uncertain", "click", focusNextUncertain);
addShortcut(
  "n",
  (event) => state.view === "read" && focusNextUncertain() && event.preventDefault(),
);
