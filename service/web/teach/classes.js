// The class cards of the Teach view.

import { saveInputImage } from "../classify/save-image.js";
import { sendRequest } from "../core/api.js";
import { promptConfirmation, promptName, promptOption } from "../core/dialogs.js";
import {
  $,
  addListener,
  cloneTemplate,
  getNormalizedValue,
  ignoreDoubleClick,
  runWhenVisible,
} from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { loadWithRetry } from "../core/images.js";
import { renderList } from "../core/lists.js";
import { showError } from "../core/notices.js";
import { buildHash, EMPTY_FILTERS, EMPTY_QUERY } from "../core/router.js";
import { state, watchState } from "../core/state.js";
import { chooseFiles, mayBeImage } from "../gallery/files.js";
import { renderTiles } from "../gallery/tiles.js";
import { uploadImages } from "../gallery/uploads.js";
import { countClassImages, replaceNamedClasses } from "./class-names.js";
import { deleteScope, renameClass } from "./operations.js";

const THUMBNAIL_COUNT = 6;

// A file that is already an example is relabelled and not added again.
export function addExamples(label, files) {
  const entries = files.filter(mayBeImage).map((image) => ({ image, label }));
  const skippedCount = files.length - entries.length;
  if (skippedCount) showError(`Skipped ${formatCount(skippedCount, "file")}: not an image.`);
  if (entries.length) uploadImages(entries, state.collection, { deduplicate: true });
}

async function promptAndRename(scope) {
  const label = await promptName(`Rename “${scope.label}”`, { value: scope.label });
  if (!label || label === scope.label) return;
  const isMerge = countClassImages().has(label);
  const title = `There is already a class “${label}”`;
  if (isMerge && !(await promptConfirmation(title, `Merge “${scope.label}” into it?`, "Merge")))
    return;
  renameClass(scope, label, { isMerge });
}

export const getOtherClassNames = (excludedLabel) =>
  [...countClassImages().keys()].filter((label) => label !== excludedLabel);

async function promptAndMerge(scope) {
  const title = `Merge “${scope.label}” into`;
  const label = await promptOption(title, getOtherClassNames(scope.label), "Merge");
  if (label) renameClass(scope, label, { isMerge: true });
}

function createClassCard([label]) {
  const element = cloneTemplate("#class-template");
  const scope = { collection: state.collection, label };
  const searchState = { ...EMPTY_QUERY, ...EMPTY_FILTERS, view: "search", labels: [label] };
  element.dataset.label = $("h3", element).textContent = label;
  $("a", element).href = buildHash({ ...searchState, requestedItemId: "" });
  const chooseExamples = () => chooseFiles("#images-input", (files) => addExamples(label, files));
  const buttons = {
    ".add-files": [`Add images to ${label}`, chooseExamples],
    ".add-current": [`Add this image to ${label}`, () => saveInputImage(label)],
    ".rename": [`Rename ${label}`, () => promptAndRename(scope)],
    ".merge": [`Merge ${label}`, () => promptAndMerge(scope)],
    ".remove": [`Remove ${label}`, ignoreDoubleClick(() => deleteScope(scope))],
  };
  for (const [selector, [ariaLabel, onclick]] of Object.entries(buttons)) {
    Object.assign($(selector, element), { ariaLabel, onclick });
  }
  let renderedCollections, observer;

  async function loadThumbnails() {
    const requestedCollections = renderedCollections;
    const params = { ...scope, limit: THUMBNAIL_COUNT };
    const { items } = await sendRequest({ path: "/gallery", params });
    if (requestedCollections === renderedCollections) renderTiles($("ul", element), items);
  }

  function update([, imageCount]) {
    $("a", element).textContent = formatCount(imageCount, "image");
    $(".add-current", element).hidden = !state.image;
    $(".add-current", element).textContent = state.cameraStream ? "Capture" : "Add this one";
    if (renderedCollections === state.collections) return;
    renderedCollections = state.collections;
    observer?.disconnect();
    observer = runWhenVisible(element, () => loadWithRetry(element, loadThumbnails));
  }

  return { element, update };
}

watchState(["collections", "collection", "namedClasses", "image", "cameraStream"], () => {
  const counts = countClassImages();
  const getKey = ([label]) => JSON.stringify([state.collection, label]);
  $("#no-classes").hidden = counts.size > 1;
  renderList($("#classes"), counts, getKey, createClassCard);
});

addListener("#new-class", "submit", ({ target }) => {
  const label = getNormalizedValue($("#class-name"));
  replaceNamedClasses([], [{ collection: state.collection, label }]);
  target.reset();
});
