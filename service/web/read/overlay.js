// The SVG over the input image: a box around each number, and the region that the user drags.

import { $, addListener, cloneTemplate } from "../core/dom.js";
import { renderList } from "../core/lists.js";
import { state, watchState } from "../core/state.js";
import { isShowingFile } from "../input/preview.js";
import { getVisibleNumbers, isUncertain } from "./numbers.js";
import { getCurrentFile } from "./ocr-files.js";
import { readRegion } from "./recognition.js";

const MIN_DRAG_PIXELS = 8; // on the screen; a shorter drag is a click
const BOX_MARGIN = 0.005; // of the page width, so that a box does not cover a decimal point
const EMPTY_BOX = [0, 0, 0, 0];
const svg = $("#overlay");
let dragStartEvent = null;

function setRectBounds(rect, [left, top, right, bottom], margin = 0) {
  const [width, height] = [right - left + 2 * margin, bottom - top + 2 * margin];
  const attributes = { x: left - margin, y: top - margin, width, height };
  for (const [name, value] of Object.entries(attributes)) rect.setAttribute(name, value);
}

function createNumberBox({ box }, pageWidth) {
  const element = $("rect", cloneTemplate("#box-template"));
  setRectBounds(element, box, BOX_MARGIN * pageWidth);

  function update(number) {
    element.classList.toggle("uncertain", isUncertain(number));
    element.classList.toggle("highlighted", number.id === state.highlightedNumberId);
  }

  return { element, update };
}

// The SVG is scaled to fit as the image is, so its user units are the page's pixels.
watchState(["view", "image", "cameraStream", "ocrFiles", "page", "highlightedNumberId"], () => {
  const file = state.view === "read" ? getCurrentFile() : null;
  const size = file?.pages[state.page - 1];
  const numbers = size ? getVisibleNumbers(file) : [];
  const pageNumbers = numbers.filter(({ page, box }) => page === state.page && box);
  if (size) svg.setAttribute("viewBox", `0 0 ${size.width} ${size.height}`);
  const createBox = (number) => createNumberBox(number, size.width);
  renderList($("#number-boxes"), pageNumbers, ({ id }) => id, createBox);
  const canSelectRegion = Boolean(size) && isShowingFile();
  svg.classList.toggle("selectable", canSelectRegion);
  $("#region-tools").hidden = !canSelectRegion;
});

function toPagePoint({ clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
  const clamp = (value, max) => Math.round(Math.min(Math.max(value, 0), max));
  return { x: clamp(x, svg.viewBox.baseVal.width), y: clamp(y, svg.viewBox.baseVal.height) };
}

function getDraggedBox(event) {
  const [a, b] = [toPagePoint(dragStartEvent), toPagePoint(event)];
  return [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)];
}

// A touch scrolls the page unless "Select a region" is pressed.
function setTouchSelection(isEnabled) {
  $("#select-region").ariaPressed = isEnabled;
  $("#preview").classList.toggle("selecting", isEnabled);
}

const isTouchSelectionEnabled = () => $("#select-region").ariaPressed === "true";

function endDrag() {
  dragStartEvent = null;
  setRectBounds($("#region"), EMPTY_BOX);
}

addListener(svg, "pointerdown", (event) => {
  if (event.button !== 0 || (event.pointerType !== "mouse" && !isTouchSelectionEnabled())) return;
  dragStartEvent = event;
  svg.setPointerCapture(event.pointerId);
});
addListener(svg, "pointermove", (event) => {
  if (dragStartEvent) setRectBounds($("#region"), getDraggedBox(event));
});
addListener(svg, "pointerup", (event) => {
  if (!dragStartEvent) return;
  const box = getDraggedBox(event);
  const [left, top, right, bottom] = box;
  const shorterSide = Math.min(right - left, bottom - top) * svg.getScreenCTM().a;
  endDrag();
  setTouchSelection(false);
  if (shorterSide >= MIN_DRAG_PIXELS) readRegion(state.image, state.page, box);
});
addListener(svg, "pointercancel", endDrag);
addListener("#select-region", "click", () => setTouchSelection(!isTouchSelectionEnabled()));
