// Loads images for display. They are fetched, because an <img> cannot send the API key.

import { getItemPath, sendRequest } from "./api.js";
import { $, runWhenVisible } from "./dom.js";
import { addRetryListener, retryFailedLoads } from "./loader.js";
import { closeNotice, showError } from "./notices.js";

const MAX_BLANK_DEVIATION = 16; // of 255 levels
const pageCache = new WeakMap(); // from an image to a Map of page number to Promise<Blob>
const failedLoads = new Map(); // from an element to its `load` callback

export const getItemImagePath = (id) => `${getItemPath(id)}/image`;

export async function setImageBlob(img, blob) {
  const url = URL.createObjectURL(blob);
  img.src = url;
  await img.decode().catch(() => {}); // rejects if `src` is replaced or the data is corrupt
  URL.revokeObjectURL(url);
}

// Only a JPEG is displayed as it is. Browsers cannot display HEIC, TIFF or a PDF page, and a
// transparent image needs the background that the server composites it on.
async function renderPage(image, page) {
  const signature = new Uint8Array(await image.blob.slice(0, 2).arrayBuffer());
  const isJpeg = signature[0] === 0xff && signature[1] === 0xd8;
  return isJpeg ? image.blob : sendRequest({ path: "/read/page", image, params: { page } });
}

// Resolves to a displayable Blob of one page of the user's file.
export function getPageBlob(image, page = 1) {
  if (!pageCache.has(image)) pageCache.set(image, new Map());
  const blobs = pageCache.get(image);
  if (!blobs.has(page)) {
    blobs.set(page, renderPage(image, page));
    blobs.get(page).catch(() => blobs.delete(page));
  }
  return blobs.get(page);
}

export async function isBlankImage(blob) {
  const bitmap = await createImageBitmap(blob);
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d");
  context.drawImage(bitmap, 0, 0);
  const { data } = context.getImageData(0, 0, bitmap.width, bitmap.height);
  return data.every((level, index) => Math.abs(level - data[index % 4]) < MAX_BLANK_DEVIATION);
}

// Awaits `load()`, which fills `element`. If it rejects, `element` gets the class "failed". After
// a retryable error, any "Try again" button calls `load` again.
export async function loadWithRetry(element, load) {
  element.classList.remove("failed");
  failedLoads.delete(element);
  try {
    await load();
  } catch (error) {
    element.classList.add("failed");
    if (!error.isRetryable) return;
    failedLoads.set(element, load);
    showError(`Some images did not load. ${error.message}`, {
      key: "images",
      actions: { "Try again": retryFailedLoads },
    });
  }
}

// Loads `path` into the <img> in `frame`, once `frame` is near the viewport.
export function loadThumbnail(frame, path) {
  const load = async () => setImageBlob($("img", frame), await sendRequest({ path }));
  runWhenVisible(frame, () => loadWithRetry(frame, load));
}

addRetryListener(() => {
  closeNotice("images");
  const loads = [...failedLoads].filter(([element]) => element.isConnected);
  failedLoads.clear();
  for (const [element, load] of loads) loadWithRetry(element, load);
});
