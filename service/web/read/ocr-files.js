// The files of the Read view with their results, which persist across views.
//
// A file is {image, pages, numbers, completedPageCount, error, isTransient}. `image` is an image
// object of gallery/files.js, and may be a PDF. `pages` and `numbers` are as in the response of
// /read; see numbers.js. `completedPageCount` counts the pages that OCR has finished. A transient
// file is a drawing or a camera frame, which the next input replaces.

import { formatCount } from "../core/format.js";
import { showError } from "../core/notices.js";
import { navigate } from "../core/router.js";
import { incrementState, state, updateState, watchState } from "../core/state.js";
import { recordLocalChange } from "../core/undo-history.js";
import { isPdf, mayBeImage } from "../gallery/files.js";

let lastSelectedImage = null;

export const findFile = (image) => state.ocrFiles.find((file) => file.image === image);

export const getCurrentFile = () => findFile(state.image);

export const isFileComplete = ({ pages, completedPageCount, error }) =>
  Boolean(error) || (pages.length > 0 && completedPageCount === pages.length);

// Merges `getChanges(file)` into the file that holds `image`, if it is still open.
export function updateFile(image, getChanges) {
  const update = (file) => (file.image === image ? { ...file, ...getChanges(file) } : file);
  updateState({ ocrFiles: state.ocrFiles.map(update) });
}

export const selectFile = (image, page = 1) => updateState({ image, page, cameraStream: null });

function setFiles(ocrFiles) {
  updateState({ ocrFiles });
  incrementState("ocrRevision");
}

function addFiles(images) {
  const previousFrame = state.cameraStream && state.ocrFiles.find((file) => file.isTransient);
  const newFiles = images.map((image) => ({
    image,
    // The previous frame's results stay on screen until this frame has its own.
    pages: previousFrame?.pages ?? [],
    numbers: previousFrame?.numbers.filter(({ review }) => !review) ?? [],
    completedPageCount: 0,
    error: null,
    isTransient: Boolean(image.isDrawing || state.cameraStream),
  }));
  setFiles([...state.ocrFiles.filter((file) => !file.isTransient), ...newFiles]);
}

// Appends the images and PDFs among `files` to the Read view, and shows the first.
export function openFiles(files) {
  const images = files.filter((file) => isPdf(file) || mayBeImage(file));
  const skippedCount = files.length - images.length;
  if (skippedCount)
    showError(`Skipped ${formatCount(skippedCount, "file")}: not an image or a PDF.`);
  if (!images.length) return;
  selectFile(images[0]);
  addFiles(images);
  navigate({ view: "read", requestedItemId: "" });
}

// Removes the current file and shows the next. The undo restores it with its corrections.
export function closeCurrentFile() {
  const file = getCurrentFile();
  const index = state.ocrFiles.indexOf(file);
  setFiles(state.ocrFiles.filter((other) => other !== file));
  selectFile((state.ocrFiles[index] ?? state.ocrFiles.at(-1))?.image ?? null);
  if (!file || file.isTransient) return;
  recordLocalChange(`Closed ${file.image.name}.`, () => {
    setFiles(state.ocrFiles.toSpliced(index, 0, file));
    selectFile(file.image);
    navigate({ view: "read" });
  });
}

// Sets the `pattern` option, and reads every file again with it.
export function applyPattern(pattern) {
  updateState({ pattern });
  setFiles(state.ocrFiles.map((file) => ({ ...file, completedPageCount: 0, error: null })));
}

// The Classify and Teach views share `state.image`, so an image chosen there gets OCR here too.
watchState(["view", "image"], () => {
  if (state.view !== "read") {
    // The other views take one page of an image, and no PDF.
    updateState({ page: 1, image: state.image && isPdf(state.image) ? null : state.image });
  } else if (state.image) {
    lastSelectedImage = state.image;
    if (!getCurrentFile()) addFiles([state.image]);
  } else if (!state.cameraStream) {
    const files = state.ocrFiles.filter((file) => !file.isTransient);
    const file = files.find(({ image }) => image === lastSelectedImage) ?? files.at(-1);
    setFiles(files);
    selectFile(file?.image ?? null);
  }
});
