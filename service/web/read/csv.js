// Downloads the numbers of all files as one CSV file that is safe to open in a spreadsheet.

import { $, addListener, createElement } from "../core/dom.js";
import { state, watchState } from "../core/state.js";
import { getVisibleNumbers, markReviewExported } from "./numbers.js";
import { isFileComplete } from "./ocr-files.js";

// The columns of `clipserve read --all --csv`, and `review`.
const COLUMNS = [
  ...["file", "page", "caption", "text", "confident", "probability"],
  ...["left", "top", "right", "bottom", "error", "review"],
  ...["token", "value", "row_label", "column_label"],
];
const BYTE_ORDER_MARK = "\ufeff"; // without it, Excel does not decode the file as UTF-8
const FORMULA_PREFIX = /^\s*[=+\-@]/;
const SIGNED_NUMBER = /^[+-][\d.,]*\d%?$/;

// A leading apostrophe stops a spreadsheet from evaluating a cell as a formula. Every cell is
// quoted, so that a comma or a semicolon in it cannot start another cell.
function formatCell(value) {
  const text = String(value ?? "");
  const isFormula = FORMULA_PREFIX.test(text) && !SIGNED_NUMBER.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function toRecord(number) {
  const [left, top, right, bottom] = number.box ?? [];
  // The model's probability does not apply to text that the user has typed.
  const isAsRecognized = number.text === number.original?.text;
  const probability = isAsRecognized ? number.probability.toFixed(4) : "";
  const confident = number.confident || Boolean(number.review);
  return { ...number, left, top, right, bottom, probability, confident };
}

// A file with an error or with no number has a row that says so.
function toRecords(file) {
  const records = getVisibleNumbers(file)
    .filter(({ text }) => text)
    .map(toRecord);
  if (file.error || !records.length) records.push({ error: file.error });
  return records.map((record) => ({ ...record, file: file.image.path || file.image.name }));
}

function downloadCsv() {
  const { ocrFiles } = state;
  const rows = ocrFiles.flatMap(toRecords).map((record) => COLUMNS.map((column) => record[column]));
  const lines = [COLUMNS, ...rows].map((row) => `${row.map(formatCell).join(",")}\r\n`);
  const stem = ocrFiles.length === 1 ? ocrFiles[0].image.name.replace(/\.\w+$/, "") : "numbers";
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  createElement("a", { href, download: `${stem}.csv` }).click();
  URL.revokeObjectURL(href);
  markReviewExported();
}

watchState(["ocrFiles"], () => {
  const { ocrFiles } = state;
  $("#download").hidden = !ocrFiles.some((file) => getVisibleNumbers(file).length);
  $("#download").disabled = !ocrFiles.every(isFileComplete); // never export partial results
  $("#download").textContent =
    ocrFiles.length > 1 ? `Download CSV of ${ocrFiles.length} files` : "Download CSV";
});

addListener("#download", "click", downloadCsv);
