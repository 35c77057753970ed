// Shows the gallery items most similar to the input image, or the newest while there is no image.

import { sendRequest } from "../core/api.js";
import { $, addListener } from "../core/dom.js";
import { renderSelect } from "../core/lists.js";
import { createLoader } from "../core/loader.js";
import { EMPTY_FILTERS } from "../core/router.js";
import { state, updateState, watchState } from "../core/state.js";
import { getUserCollections, SAMPLES } from "../gallery/collections.js";
import { describeRequiredModel, needsOtherModel } from "../gallery/required-model.js";
import { renderTiles } from "../gallery/tiles.js";
import { searchByImage } from "../search/search-box.js";

const ITEM_COUNT = 10;
const SCOPE_KEYS = ["collections", "classifier", "similarScope"];

const getCollectionNames = () => (state.collections ?? []).map(({ name }) => name);

// Returns the collection to search, or "" for all user collections. Search's filters do not apply.
function getScope() {
  if (state.similarScope === "" && getUserCollections().length) return "";
  const candidates = [state.similarScope, state.classifier, SAMPLES];
  return candidates.find((name) => getCollectionNames().includes(name)) ?? "";
}

async function fetchItems(image, collection, signal) {
  const count = Math.min(ITEM_COUNT, state.model.limits.max_k);
  if (image && needsOtherModel(collection)) return { items: [], note: describeRequiredModel() };
  const request = image
    ? { path: "/similar", image, params: { collection, k: count } }
    : { path: "/gallery", params: { collection, limit: count } };
  const { results, items = results } = await sendRequest(request, signal);
  return { items, note: items.length ? "" : "No images" };
}

createLoader("#similar", ["view", "image", "cameraStream", ...SCOPE_KEYS], async (signal) => {
  if (state.view !== "classify" || !state.collections) return;
  const image = state.cameraStream ? null : state.image; // a search would halve the frame rate
  updateState({ similarItems: { image, ...(await fetchItems(image, getScope(), signal)) } });
});

watchState(SCOPE_KEYS, () => {
  const options = getCollectionNames().map((name) => [name, name]);
  if (getUserCollections().length) options.unshift(["", "All your images"]);
  renderSelect("#similar-scope", options, getScope());
  $("#similar-scope").hidden = !options.length;
});

watchState(["similarItems"], () => {
  if (!state.similarItems) return;
  const { image, items, note } = state.similarItems;
  renderTiles($("#similar-items"), items);
  $("#similar-title").textContent = image ? "Most similar" : "In the gallery";
  $("#similar-note").textContent = note;
  $("#see-all").hidden = !image || !items.length;
});

addListener("#similar-scope", "change", ({ target }) =>
  updateState({ similarScope: target.value }),
);
addListener("#see-all", "click", () =>
  searchByImage(state.similarItems.image, { ...EMPTY_FILTERS, collection: getScope() }),
);
