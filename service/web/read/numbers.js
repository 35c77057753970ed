// The numbers of a file: merges OCR results into them, and applies the user's review.
//
// A number has the fields of /read, and also:
//   id         unique in this tab
//   review     null, "confirmed", "corrected", "added" or "deleted"
//   original   the number as recognized, unless the user added it
//   isFromRegion  whether it came from a dragged region and not from reading its page

import { parseDecimals } from "../core/decimals.js";
import { confirmUnloadIf } from "../core/dom.js";
import { state } from "../core/state.js";
import { recordLocalChange } from "../core/undo-history.js";
import { updateFile } from "./ocr-files.js";

const MIN_OVERLAP = 0.5; // of the smaller box's area, for two boxes to be the same number
let lastId = 0;
let hasUnexportedReview = false;

export const getVisibleNumbers = (file) =>
  file.numbers.filter(({ review }) => review !== "deleted");
export const isUncertain = ({ confident, review }) => !confident && !review;
export const markReviewExported = () => (hasUnexportedReview = false);

const createNumber = (fields) => ({ ...fields, id: ++lastId, review: null, original: fields });

const computeArea = ([left, top, right, bottom]) =>
  Math.max(right - left, 0) * Math.max(bottom - top, 0);

function isSameLocation(a, b) {
  if (a.page !== b.page || !a.box || !b.box) return false;
  const intersection = a.box.map((edge, index) =>
    (index < 2 ? Math.max : Math.min)(edge, b.box[index]),
  );
  return (
    computeArea(intersection) >= MIN_OVERLAP * Math.min(computeArea(a.box), computeArea(b.box))
  );
}

// Returns whether `a` precedes `b` in reading order. A number with no box is last on its page.
function isBefore(a, b) {
  if (a.page !== b.page) return a.page < b.page;
  if (!a.box || !b.box) return Boolean(a.box);
  const [left, top, , bottom] = a.box;
  const centerY = (top + bottom) / 2;
  return centerY < b.box[1] || (centerY <= b.box[3] && left < b.box[0]);
}

function insertInReadingOrder(numbers, number) {
  const index = numbers.findIndex((other) => isBefore(number, other));
  return numbers.toSpliced(index < 0 ? numbers.length : index, 0, number);
}

// Returns `numbers` with `page` replaced by `recognized`, except for what the user has reviewed
// or selected as a region.
export function mergePageResults(numbers, page, recognized) {
  const retained = numbers.filter(
    (number) => number.page === page && (number.review || number.isFromRegion),
  );
  const added = recognized.filter(
    (number) => !retained.some((other) => isSameLocation(number, other)),
  );
  return [
    ...numbers.filter((number) => number.page < page),
    ...retained.reduce(insertInReadingOrder, added.map(createNumber)),
    ...numbers.filter((number) => number.page > page),
  ];
}

// Replaces the numbers `removed` of the file that holds `image` by `added`. One number that
// replaces another keeps its index.
function replaceNumbers(image, removed, added) {
  const hasSameId = (number) => (other) => other.id === number.id;
  updateFile(image, ({ numbers }) => {
    const retained = numbers.flatMap(
      (number) => added.find(hasSameId(number)) ?? (removed.some(hasSameId(number)) ? [] : number),
    );
    const inserted = added.filter((number) => !numbers.some(hasSameId(number)));
    return { numbers: inserted.reduce(insertInReadingOrder, retained) };
  });
}

function recordEdit(image, removed, added, description, options) {
  hasUnexportedReview = true;
  replaceNumbers(image, removed, added);
  recordLocalChange(description, () => replaceNumbers(image, added, removed), options);
}

// Adds the numbers `recognized` in a region to `file`. One that overlaps a listed number replaces
// it only if that is uncertain and the new one is more probable. Returns the added numbers.
export function mergeRegionResults(file, recognized, describe) {
  const findOverlaps = (number) =>
    getVisibleNumbers(file).filter((other) => isSameLocation(number, other));
  const improvesOn = (number) => (other) =>
    isUncertain(other) && number.probability > other.probability;
  const accepted = recognized.filter((number) => findOverlaps(number).every(improvesOn(number)));
  // A region usually excludes the labels, so the replaced number's labels carry over.
  const added = accepted.map((number) => {
    const [{ caption, row_label, column_label } = number] = findOverlaps(number);
    return { ...createNumber({ ...number, caption, row_label, column_label }), isFromRegion: true };
  });
  if (added.length) {
    recordEdit(file.image, [...new Set(accepted.flatMap(findOverlaps))], added, describe(added));
  }
  return added;
}

// Adds an empty number for the user to type, and returns it. `box` may be null.
export function addNumber(image, page, box) {
  const number = { id: ++lastId, review: "added", page, box, text: "", confident: true };
  recordEdit(image, [], [number], "Added a number.", { isSilent: true });
  return number;
}

// Returns the plain decimal string that `text` denotes, or null. If `text` is ambiguous, such as
// "1,299", uses the decimal separator of the file's other values.
function parseValue(text, file) {
  const signedText = text.replace(/^\((.+)\)$|^(.+)-$/, "-$1$2").replace(/^\+|%$/g, "");
  const fileSeparators = file.numbers
    .filter(({ value }) => value?.includes("."))
    .map((number) => number.text.match(/[.,]/g)?.at(-1));
  const candidates = parseDecimals(signedText);
  const values = candidates.length > 1 ? parseDecimals(signedText, fileSeparators) : candidates;
  return values.length === 1 ? values[0] : null;
}

function editNumber(file, number, changes, description, options = { isSilent: true }) {
  recordEdit(file.image, [number], [{ ...number, ...changes }], description, options);
}

export function correctText(file, number, text) {
  const { original } = number;
  const changes =
    text === original?.text
      ? { text, token: original.token, value: original.value, review: "confirmed" }
      : {
          text,
          token: text,
          value: parseValue(text, file),
          review: original ? "corrected" : "added",
        };
  editNumber(file, number, changes, `Changed ${number.text || "a new number"} to ${text}.`);
}

export function correctCaption(file, number, caption) {
  const changes = { caption, review: number.original ? "corrected" : "added" };
  editNumber(file, number, changes, `Changed the caption of ${number.text}.`);
}

export function setConfirmed(file, number, isConfirmed) {
  const description = `${isConfirmed ? "Confirmed" : "Unconfirmed"} ${number.text}.`;
  editNumber(file, number, { review: isConfirmed ? "confirmed" : null }, description);
}

// The number stays in `file.numbers`, so that reading its page again does not bring it back.
export const deleteNumber = (file, number) =>
  editNumber(file, number, { review: "deleted" }, `Deleted ${number.text || "a new number"}.`, {});

confirmUnloadIf(() => hasUnexportedReview && state.ocrFiles.length > 0);
