// The live camera. While it is on, `state.image` is its latest frame.

import { $, $$, createElement } from "../core/dom.js";
import { showError } from "../core/notices.js";
import { state, updateState, watchState } from "../core/state.js";
import { encodeCanvas } from "./drawing-pad.js";

const FRAME_INTERVAL_MS = 700;
const MAX_FRAME_WIDTH = 1024;
const video = $("#video");
let frameTimer;

// Browsers provide `mediaDevices` only over HTTPS and on localhost.
export const hasLiveCamera = () => Boolean(navigator.mediaDevices);

function stopStream(stream) {
  for (const track of stream?.getTracks() ?? []) track.stop();
}

export async function startCamera() {
  const { image, view } = state;
  try {
    const constraints = { video: { facingMode: "environment" } };
    const cameraStream = await navigator.mediaDevices.getUserMedia(constraints);
    // The user may have chosen something else while the browser prompted for permission.
    const isStale = state.cameraStream || state.image !== image || state.view !== view;
    if (isStale) stopStream(cameraStream);
    else updateState({ cameraStream, image: null });
  } catch (error) {
    showError(
      error.name === "NotAllowedError"
        ? "This site may not use the camera. Allow it in the browser’s settings."
        : "No camera is available.",
    );
  }
}

// Returns the current video frame if the camera is on, and otherwise `state.image`.
export function captureImage() {
  if (!state.cameraStream || !video.videoWidth) return state.image;
  const width = Math.min(MAX_FRAME_WIDTH, video.videoWidth);
  const height = (width * video.videoHeight) / video.videoWidth;
  const canvas = createElement("canvas", { width, height });
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  return encodeCanvas(canvas, "camera.jpg", "image/jpeg");
}

// Skips the frame until the previous one has been processed, so requests never queue up.
function submitFrame() {
  const isIdle = !state.image || state.processedImage === state.image;
  if (isIdle && !document.hidden) updateState({ image: captureImage() });
}

watchState(["cameraStream"], () => {
  stopStream(video.srcObject);
  clearInterval(frameTimer);
  video.srcObject = state.cameraStream;
  // Otherwise a screen reader would announce the result of every frame.
  for (const status of $$(".summary [role=status]")) status.ariaLive = state.cameraStream && "off";
  if (state.cameraStream) frameTimer = setInterval(submitFrame, FRAME_INTERVAL_MS);
});

watchState(["view"], () => updateState({ cameraStream: null }));
