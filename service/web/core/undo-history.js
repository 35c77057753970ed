// The one undo history of all views, for Ctrl-Z, the header's button and a notice's Undo button.
// An entry is {description, undo}. `undo` is null if the operation is irreversible.

import { $, addListener, ignoreDoubleClick, isTextInputEvent } from "./dom.js";
import { closeNotice, showNotice } from "./notices.js";
import { state, updateState, watchState } from "./state.js";

let undoQueue = Promise.resolve();
let hasTypedSinceLastEntry = false;

export function addHistoryEntry(entry) {
  hasTypedSinceLastEntry = false;
  updateState({ undoHistory: [...state.undoHistory, entry] });
}

// Replaces `entry` by `replacements`, at the same index.
export function replaceHistoryEntry(entry, ...replacements) {
  const replace = (candidate) => (candidate === entry ? replacements : candidate);
  updateState({ undoHistory: state.undoHistory.flatMap(replace) });
}

// Returns the `actions` of a notice that reports `entry`.
export const getUndoActions = (entry) =>
  entry.undo && state.undoHistory.includes(entry) ? { Undo: () => undoEntry(entry) } : {};

// Records a change that involves no request. `revert` undoes it synchronously.
export function recordLocalChange(description, revert, { isSilent = false } = {}) {
  const undo = () => {
    revert();
    showNotice({ text: `Undone: ${description}` });
  };
  const entry = { description, undo };
  addHistoryEntry(entry);
  if (!isSilent) showNotice({ text: description, actions: getUndoActions(entry) });
}

// An irreversible entry consumes one undo command, so that an older entry is not undone unawares.
function reportIrreversible({ description }) {
  const previous = state.undoHistory.at(-1);
  const hint = previous?.undo ? ` Before it: ${previous.description}` : "";
  showNotice({
    text: `This cannot be undone: ${description}${hint}`,
    actions: previous && getUndoActions(previous),
  });
}

function undoEntry(entry) {
  if (!state.undoHistory.includes(entry)) return;
  replaceHistoryEntry(entry);
  closeNotice("result");
  if (entry.undo) undoQueue = undoQueue.then(entry.undo);
  else reportIrreversible(entry);
}

const undoLatestEntry = () => undoEntry(state.undoHistory.at(-1));

watchState(["undoHistory"], () => {
  const description = state.undoHistory.at(-1)?.description;
  $("#undo").disabled = !description;
  $("#undo").ariaLabel = $("#undo").title = description
    ? `Undo: ${description}`
    : "Nothing to undo";
});

addListener("#undo", "click", ignoreDoubleClick(undoLatestEntry));

// In a text input, the browser handles Ctrl-Z only for text typed since the last entry. Otherwise
// the input would show its previous value while the new value stayed stored.
addListener(document, "input", () => (hasTypedSinceLastEntry = true));
addListener(document, "keydown", (event) => {
  const isUndoKey = event.key === "z" && (event.ctrlKey || event.metaKey);
  const isTextUndo = isTextInputEvent(event) && hasTypedSinceLastEntry;
  if (!isUndoKey || isTextUndo || $("dialog.card[open]")) return;
  event.preventDefault();
  if (!event.repeat) undoLatestEntry();
});
