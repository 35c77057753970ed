// The entry point: imports the views, loads the model's description, and shows the URL's view.

import "./classify/prediction.js";
import "./classify/similar-items.js";
import "./core/focus.js";
import "./duplicates/groups.js";
import "./file-drop.js";
import "./gallery/trash.js";
import "./read/csv.js";
import "./read/overlay.js";
import "./read/summary.js";
import "./search/results.js";
import "./search/selection.js";
import "./teach/classifiers.js";
import "./teach/review.js";
import "./viewer/viewer.js";

import { sendRequest } from "./core/api.js";
import { clearApiKey } from "./core/auth.js";
import { $, $$, addListener } from "./core/dom.js";
import { createLoader } from "./core/loader.js";
import { buildHash, getDefaultView, loadStateFromUrl } from "./core/router.js";
import { invalidateGallery, state, updateState, watchState } from "./core/state.js";
import { loadStateFromStorage } from "./core/storage.js";
import { hasClassifier } from "./gallery/collections.js";
import { SEARCH_KEYS } from "./search/query.js";

const getNavLink = (view) => $(`nav [data-view=${view}]`);

let loadedKeyRevision = null;

// `read_only` in the response depends on the API key, so a new key reloads it.
const loadModel = createLoader("#startup", ["keyRevision"], async (signal) => {
  if (loadedKeyRevision === state.keyRevision) return;
  const model = await sendRequest({ path: "/model" }, signal);
  loadedKeyRevision = state.keyRevision;
  updateState({ model });
  loadStateFromUrl();
  loadStateFromStorage();
});

watchState([], () => {
  const { name, device, preprocessing, read_only: isReadOnly } = state.model;
  $("#model").textContent = $("#model").title = `${name} · ${device}`;
  $("nav").prepend(getNavLink(getDefaultView()));
  $("#read-only").hidden = !isReadOnly;
  document.body.classList.toggle("ink", preprocessing === "ink");
  document.body.classList.toggle("read-only", isReadOnly);
  document.body.classList.add("started");
});

watchState(["view", "classifier", ...SEARCH_KEYS], () => {
  const screen = state.view === "teach" && !hasClassifier() ? "select-classifier" : state.view;
  $("main").dataset.screen = screen;
  for (const section of $$("[data-screens]")) {
    section.hidden = !section.dataset.screens.split(" ").includes(screen);
  }
  for (const link of $$("nav a")) {
    link.href = buildHash({ view: link.dataset.view, requestedItemId: "" });
    link.ariaCurrent = link.dataset.view === state.view ? "page" : null;
  }
  const subject = (state.view === "search" && state.text) || getNavLink(state.view).textContent;
  document.title = `${subject} · clipserve`;
});

history.scrollRestoration = "manual"; // pagination.js restores it once a list has loaded
watchState(["view"], () => scrollTo(0, 0));
addListener(window, "popstate", () => state.model && loadStateFromUrl());

// Other clients change the gallery too, so it is reloaded whenever the user returns to it.
addListener("nav", "click", invalidateGallery);
addListener(window, "online", invalidateGallery);
addListener(document, "visibilitychange", () => document.hidden || invalidateGallery());

addListener("#other-key", "click", clearApiKey);
for (const button of $$("dialog .close")) {
  addListener(button, "click", () => button.closest("dialog").close());
}

loadModel();
