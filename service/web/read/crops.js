// Draws the part of the page that holds a number, for comparison with the recognized text.

import { runWhenVisible } from "../core/dom.js";
import { getPageBlob, loadWithRetry, setImageBlob } from "../core/images.js";

const CROP_HEIGHT = 80; // in canvas pixels, for a high-density display
const MAX_CROP_WIDTH = 800;
const PADDING = 0.3; // of the text's height, so that a missed sign or digit is visible
const imagesByBlob = new WeakMap();

// All crops of a page share one <img>, whose decoded pixels the browser can evict.
function decodeBlob(blob) {
  if (!imagesByBlob.has(blob)) {
    const img = new Image();
    imagesByBlob.set(
      blob,
      setImageBlob(img, blob).then(() => img),
    );
  }
  return imagesByBlob.get(blob);
}

// `box` is in the coordinates of `page`, which may be larger than `img`. The crop is made upright.
function drawCrop(canvas, img, page, [left, top, right, bottom]) {
  const rotation = page.rotation ?? 0; // the clockwise angle that makes the page upright
  const size = [right - left, bottom - top];
  const [textWidth, textHeight] = rotation % 180 ? size.reverse() : size;
  const [width, height] = [textWidth + 4 * PADDING * textHeight, (1 + PADDING) * textHeight];
  const scale = Math.min(CROP_HEIGHT / height, MAX_CROP_WIDTH / width);
  Object.assign(canvas, { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.translate(canvas.width / 2, canvas.height / 2);
  context.rotate((rotation * Math.PI) / 180);
  context.scale(scale, scale);
  context.drawImage(img, -(left + right) / 2, -(top + bottom) / 2, page.width, page.height);
}

// Draws `number` of `file` on `canvas`, once the canvas is near the viewport.
export function loadCrop(canvas, { image, pages }, { page, box }) {
  const load = async () =>
    drawCrop(canvas, await decodeBlob(await getPageBlob(image, page)), pages[page - 1], box);
  runWhenVisible(canvas, () => loadWithRetry(canvas, load));
}
