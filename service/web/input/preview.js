// The input panel of Classify, Read and Teach, which takes a drawing, a file or the camera.

import { createCommandBox } from "../core/curl.js";
import { $, addListener } from "../core/dom.js";
import { getPageBlob, setImageBlob } from "../core/images.js";
import { createLoader } from "../core/loader.js";
import { state, updateState, watchState } from "../core/state.js";
import { chooseFiles } from "../gallery/files.js";
import { closeCurrentFile, openFiles } from "../read/ocr-files.js";
import { captureImage, hasLiveCamera, startCamera } from "./camera.js";
import { createDrawingPad } from "./drawing-pad.js";

export const renderCommand = createCommandBox("#command");

export const setInputImage = (image) => updateState({ image, cameraStream: null, page: 1 });

// Repeats the result over the image, for viewports too small to show the result panel beside it.
export function renderResultBadge(text, isUncertain) {
  $("#result-badge").textContent = text;
  $("main").classList.toggle("uncertain", isUncertain);
}

const drawingPad = createDrawingPad($("#drawing-pad"), {
  onStrokeStart: () => ($("#preview-placeholder").hidden = true),
  onStrokeEnd: setInputImage,
});

const canDraw = () => state.model.preprocessing === "ink";
export const isShowingFile = () =>
  Boolean(state.image && !state.image.isDrawing && !state.cameraStream);

function chooseInput() {
  if (state.view === "read") chooseFiles("#documents-input", openFiles);
  else chooseFiles("#image-input", ([image]) => setInputImage(image));
}

function getTitle() {
  if (isShowingFile()) return state.image.name;
  if (state.view === "read") return "Read photos, scans or PDFs";
  return canDraw() ? "Draw a digit" : "Try an image";
}

function getPlaceholder() {
  const inputs = state.view === "read" ? "images or PDFs" : "an image";
  return canDraw() ? `Draw here,\nor drop or paste ${inputs}` : `Choose, drop or paste ${inputs}`;
}

watchState(["view", "image", "cameraStream"], () => {
  const { image, cameraStream } = state;
  if (!image?.isDrawing) drawingPad.clear();
  $("#input-title").textContent = getTitle();
  $("#preview-placeholder").textContent = getPlaceholder();
  $("#preview-placeholder").hidden = Boolean(image || cameraStream);
  $("#drawing-pad").hidden = !canDraw() || isShowingFile() || Boolean(cameraStream);
  $("#preview").classList.toggle("has-file", isShowingFile());
  $("#video").hidden = !cameraStream;
  $("#camera span").textContent = cameraStream ? "Take photo" : "Camera";
  $("#clear").disabled = !image && !cameraStream;
});

createLoader("#preview-status", ["image", "cameraStream", "page"], async (signal) => {
  const { image, page } = state;
  const img = $("#preview-image");
  img.hidden = $("#preview-error").hidden = true;
  if (!isShowingFile()) return;
  // The result panel reports a corrupt file, so only errors that a retry can fix are thrown.
  const blob = await getPageBlob(image, page).catch((error) => {
    if (error.isRetryable) throw error;
  });
  signal.throwIfAborted();
  if (blob) await setImageBlob(img, blob);
  signal.throwIfAborted();
  img.alt = image.name;
  img.hidden = !blob || !img.naturalWidth;
  $("#preview-error").textContent = `${image.name} cannot be shown.`;
  $("#preview-error").hidden = !img.hidden;
  if (img.hidden) return;
  $("#preview").style.setProperty("--image-ratio", img.naturalWidth / img.naturalHeight);
});

addListener("#choose", "click", chooseInput);
addListener("#preview", "click", () => {
  if ($("#drawing-pad").hidden && !state.image && !state.cameraStream) chooseInput();
});
addListener("#clear", "click", () =>
  state.view === "read" ? closeCurrentFile() : setInputImage(null),
);
addListener("#camera", "click", () => {
  if (state.cameraStream) setInputImage(captureImage());
  else if (hasLiveCamera()) startCamera();
  else chooseFiles("#capture-input", ([image]) => setInputImage({ ...image, isOnDisk: false }));
});
