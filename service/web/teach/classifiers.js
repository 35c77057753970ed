// Creates, selects, renames and deletes classifiers in the Teach view.

import { promptConfirmation, promptName } from "../core/dialogs.js";
import { $, addListener, createButton, createElement, getNormalizedValue } from "../core/dom.js";
import { RequestError } from "../core/errors.js";
import { formatCount } from "../core/format.js";
import { renderList } from "../core/lists.js";
import { showError } from "../core/notices.js";
import { EMPTY_FILTERS, navigate } from "../core/router.js";
import { runAfterRender, state, watchState } from "../core/state.js";
import { resolveCollections, SAMPLES } from "../gallery/collections.js";
import { countClassImages, getClassifierNames } from "./class-names.js";
import { deleteScope, renameClassifier } from "./operations.js";

const selectClassifier = (collection) => navigate({ ...EMPTY_FILTERS, collection });

const formatImageCount = (collection) =>
  formatCount(resolveCollections(collection)[0]?.count ?? 0, "image");

// Shows the message of an API error `code`, for a name that is rejected without a request.
const showNameError = (code) => showError(new RequestError(code).message);

function createClassifierRow(collection) {
  const size = createElement("span", { className: "muted" });
  const button = createButton(collection, () => selectClassifier(collection));
  button.append(" ", size);

  function update() {
    const classCount = formatCount(countClassImages(collection).size, "class", "classes");
    size.textContent = `${classCount}, ${formatImageCount(collection)}`;
  }

  return { element: createElement("li", {}, button), update };
}

async function promptAndRename() {
  const { collection } = state;
  const name = await promptName(`Rename “${collection}”`, { value: collection });
  if (!name || name === collection) return;
  if (name === SAMPLES) showNameError("read_only");
  else if (getClassifierNames().includes(name)) showNameError("name_taken");
  else renameClassifier(collection, name);
}

async function confirmAndDelete() {
  const { collection } = state;
  const title = `Delete the classifier “${collection}”?`;
  const text = `That moves the whole collection, with ${formatImageCount(collection)}, to the trash.`;
  if (await promptConfirmation(title, text, "Delete")) deleteScope({ collection });
}

watchState(["collections", "namedClasses"], () =>
  renderList($("#classifiers"), getClassifierNames(), String, createClassifierRow),
);
watchState(["collection"], () => ($("#classifier-name").textContent = state.collection));

addListener("#new-classifier-form", "submit", ({ target }) => {
  const collection = getNormalizedValue($("#new-classifier"));
  if (collection === SAMPLES) return showNameError("read_only");
  selectClassifier(collection);
  target.reset();
  runAfterRender(() => $("#class-name").focus());
});
addListener("#other-classifier", "click", () => selectClassifier(""));
addListener("#rename-classifier", "click", promptAndRename);
addListener("#delete-classifier", "click", confirmAndDelete);
