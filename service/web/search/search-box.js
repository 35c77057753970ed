// The search box: a text, a query image, and a negative text.

import { sendRequest } from "../core/api.js";
import { $, addListener, addShortcut } from "../core/dom.js";
import { getItemImagePath, getPageBlob, setImageBlob } from "../core/images.js";
import { createLoader } from "../core/loader.js";
import { EMPTY_QUERY, navigate } from "../core/router.js";
import {
  invalidateGallery,
  runAfterRender,
  state,
  updateState,
  watchState,
} from "../core/state.js";
import { chooseFiles, generateId } from "../gallery/files.js";

const IMAGE_QUERY_KEYS = ["queryItemId", "queryImageKey"];

export const hasImageQuery = () => Boolean(state.queryItemId || state.queryImageKey);
export const hasQuery = () => Boolean(state.text) || hasImageQuery();

export function searchByImage(image, filters) {
  const queryImageKey = generateId();
  updateState({ queryImages: { ...state.queryImages, [queryImageKey]: image } });
  navigate({ ...EMPTY_QUERY, ...filters, view: "search", queryImageKey, requestedItemId: "" });
}

watchState(["text", ...IMAGE_QUERY_KEYS], () => {
  const example =
    state.model.preprocessing === "ink" ? "a thick 2 leaning right" : "Describe it or name it";
  $("#text").placeholder = hasImageQuery() ? "Add words to refine it" : example;
  $("#text").value = state.text;
  $("#query-image").hidden = !hasImageQuery();
});

watchState(["view", "text", ...IMAGE_QUERY_KEYS], () => {
  $("#negative-group").hidden = state.view !== "search" || !hasQuery();
});

watchState(["negativeText"], () => ($("#negative-text").value = state.negativeText));

// The status is hidden: if this fails, so does the search, which shows the error.
createLoader("#query-image-status", IMAGE_QUERY_KEYS, async (signal) => {
  const { queryItemId, queryImages, queryImageKey } = state;
  const image = queryImages[queryImageKey];
  $("#query-image img").removeAttribute("src");
  if (!queryItemId && !image) return;
  const blob = await (queryItemId
    ? sendRequest({ path: getItemImagePath(queryItemId) })
    : getPageBlob(image));
  signal.throwIfAborted();
  await setImageBlob($("#query-image img"), blob);
});

function submitSearch() {
  navigate({ text: $("#text").value.trim(), negativeText: $("#negative-text").value.trim() });
  invalidateGallery(); // repeating a search should find the items added since
}

addListener("#search", "submit", submitSearch);
addListener("#negative-form", "submit", submitSearch);
addListener("#text", "input", ({ target }) => target.value || navigate({ text: "" }));
addListener(
  "#negative-text",
  "input",
  ({ target }) => target.value || navigate({ negativeText: "" }),
);
addListener("#query-image", "click", () => navigate({ queryItemId: "", queryImageKey: "" }));
addListener("#search-by-image", "click", () =>
  chooseFiles("#image-input", ([image]) => searchByImage(image)),
);
addListener("#text", "keydown", (event) => {
  if (event.key !== "ArrowDown" || event.isComposing) return;
  event.preventDefault();
  $("#items .tile button")?.focus();
});
addShortcut("/", (event) => {
  if (!state.model) return;
  event.preventDefault();
  navigate({ view: "search" });
  runAfterRender(() => $("#text").select());
});
