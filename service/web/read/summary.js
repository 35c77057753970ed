// The Read view's summary, file list and page buttons.

import { $, addListener, createButton, createElement } from "../core/dom.js";
import { formatCount, joinParts } from "../core/format.js";
import { renderList } from "../core/lists.js";
import { state, updateState, watchState } from "../core/state.js";
import { renderResultBadge } from "../input/preview.js";
import { getVisibleNumbers, isUncertain } from "./numbers.js";
import { getCurrentFile, isFileComplete, selectFile } from "./ocr-files.js";
import { describeDoubt } from "./table.js";

const PLACEHOLDER = {
  headline: "",
  note: "Every number appears here, with the words that label it.",
};

// Returns {headline, note, isWarning}.
function summarizeFile(file) {
  const numbers = getVisibleNumbers(file);
  const uncertainCount = numbers.filter(isUncertain).length;
  const countText = formatCount(numbers.length, "number");
  if (file.error) return { headline: "Not read", note: file.error, isWarning: true };
  if (!isFileComplete(file) && !state.cameraStream) {
    const pageText =
      file.pages.length > 1 ? ` page ${file.completedPageCount + 1} of ${file.pages.length}` : "";
    return { headline: numbers.length ? `${countText} so far` : "", note: `Reading${pageText}…` };
  }
  if (!numbers.length) {
    const note = state.pattern
      ? "No number matches the pattern."
      : "No digits were found. If there are some, try a closer image.";
    return { headline: "No number", note, isWarning: true };
  }
  if (numbers.length > 1) {
    const note = uncertainCount
      ? `${uncertainCount} to check against the image.`
      : "None is in doubt.";
    return { headline: countText, note };
  }
  const [number] = numbers;
  if (!uncertainCount) return { headline: number.text, note: "" };
  const note = `The best reading is “${number.text}”. ${describeDoubt(number)} Check it against the image.`;
  return { headline: "Not sure", note, isWarning: true };
}

function describeFileStatus(file) {
  if (file.error) return "Not read";
  if (!isFileComplete(file)) return "Reading…";
  const numbers = getVisibleNumbers(file);
  const uncertainCount = numbers.filter(isUncertain).length;
  return joinParts(
    [formatCount(numbers.length, "number"), uncertainCount && `${uncertainCount} to check`],
    ", ",
  );
}

function createFileRow({ image }) {
  const status = createElement("span", { className: "muted" });
  const name = createElement("span", { className: "name" }, image.path || image.name);
  const button = createButton(name, () => selectFile(image));
  button.append(" ", status);

  function update(file) {
    status.textContent = describeFileStatus(file);
    button.ariaPressed = image === state.image;
  }

  return { element: createElement("li", {}, button), update };
}

watchState(["view", "image", "ocrFiles"], () => {
  if (state.view !== "read") return;
  const file = getCurrentFile();
  const { headline, note, isWarning = false } = file ? summarizeFile(file) : PLACEHOLDER;
  renderResultBadge(headline, isWarning);
  $("#ocr-headline").textContent = headline;
  $("#ocr-note").textContent = note;
  $("#ocr-files").hidden = state.ocrFiles.length < 2;
  renderList($("#ocr-files"), state.ocrFiles, ({ image }) => image, createFileRow);
});

watchState(["view", "image", "ocrFiles", "page"], () => {
  const pageCount = getCurrentFile()?.pages.length ?? 0;
  $("#pager").hidden = state.view !== "read" || pageCount < 2;
  $("#page-number").textContent = `Page ${state.page} of ${pageCount}`;
  $("#previous-page").disabled = state.page === 1;
  $("#next-page").disabled = state.page === pageCount;
});

watchState(["cameraStream"], () => state.cameraStream && updateState({ page: 1 }));

addListener("#previous-page", "click", () => updateState({ page: state.page - 1 }));
addListener("#next-page", "click", () => updateState({ page: state.page + 1 }));
