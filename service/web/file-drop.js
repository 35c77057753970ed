// Routes dropped and pasted files. Read takes any number of files, and every PDF. Elsewhere one
// image is the view's input, and several are added to the gallery.

import { $, addListener, isTextInputEvent } from "./core/dom.js";
import { READ_ONLY_MESSAGE } from "./core/errors.js";
import { showError } from "./core/notices.js";
import { state } from "./core/state.js";
import { openAddDialog } from "./gallery/add-dialog.js";
import { createImage, isPdf, listDroppedFiles } from "./gallery/files.js";
import { setInputImage } from "./input/preview.js";
import { openFiles } from "./read/ocr-files.js";
import { searchByImage } from "./search/search-box.js";
import { addExamples } from "./teach/classes.js";

const hasFiles = ({ dataTransfer }) => dataTransfer.types.includes("Files");
const findClassCard = ({ target }) => target.closest?.("[data-label]");
const isVisible = (selector) => $(selector).checkVisibility();

// `label` is that of the class card that the files were dropped on, if any.
function handleFiles(files, label) {
  if (!files.length) return showError("That folder holds no files.");
  const isForView = label === undefined && !$("#add-dialog").open;
  const isSingleImage = isForView && files.length === 1 && !files[0].path;
  const isSearchable = state.view === "search" && !isVisible("#no-images");
  if (isForView && (state.view === "read" || files.every(isPdf))) openFiles(files);
  else if (isSingleImage && isVisible("#input-panel")) setInputImage(files[0]);
  else if (isSingleImage && isSearchable) searchByImage(files[0]);
  else if (state.model.read_only) showError(`${READ_ONLY_MESSAGE} Give it one image at a time.`);
  else if (label === undefined) openAddDialog(files);
  else addExamples(label, files);
}

function setDropTarget(element) {
  $(".drop-target")?.classList.remove("drop-target");
  element?.classList.add("drop-target");
}

function acceptDrag(event) {
  if (!hasFiles(event)) return;
  event.preventDefault();
  setDropTarget(findClassCard(event) ?? $("#add-dialog[open] .drop-zone") ?? document.body);
}

addListener(document, "dragenter", acceptDrag);
addListener(document, "dragover", acceptDrag);
addListener(document, "dragleave", ({ relatedTarget }) => relatedTarget || setDropTarget(null));
addListener(document, "drop", async (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  setDropTarget(null);
  const label = findClassCard(event)?.dataset.label;
  handleFiles(await listDroppedFiles(event.dataTransfer), label);
});

// Spreadsheets copy cells both as text and as an image. A text input gets the text.
addListener(document, "paste", (event) => {
  const { files, types } = event.clipboardData;
  if (!files.length || (isTextInputEvent(event) && types.includes("text/plain"))) return;
  handleFiles([...files].map((file) => ({ ...createImage(file), isOnDisk: false })));
});
