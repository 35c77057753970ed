// Stores the view, the query and the filters in the URL, so that Back, reload and bookmarks work.
// They are in the fragment, which keeps them out of a proxy's access log.

import { state, updateState } from "./state.js";

const VIEWS = ["search", "classify", "read", "teach", "duplicates", "trash"];

// Maps state keys to URL parameters. Bookmarks depend on the parameter names.
const URL_PARAMETERS = Object.entries({
  view: "view",
  text: "text",
  negativeText: "avoid",
  queryItemId: "like",
  queryImageKey: "upload",
  sort: "sort",
  groupBy: "group",
  collection: "collection",
  classifier: "classifier",
  requestedItemId: "item",
  labels: "label",
  where: "where",
});

export const EMPTY_QUERY = { text: "", negativeText: "", queryItemId: "", queryImageKey: "" };
export const EMPTY_FILTERS = { labels: [], where: [] };

export const getDefaultView = () => (state.model.preprocessing === "ink" ? "classify" : "search");

// Returns the URL fragment for the current state with `changes` applied.
export function buildHash(changes = {}) {
  const nextState = { ...state, ...changes };
  const pairs = URL_PARAMETERS.flatMap(([key, parameter]) =>
    [nextState[key]].flat().map((value) => [parameter, value]),
  );
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

// Applies `changes` to the state and pushes a browser history entry, or replaces the current one.
export function navigate(changes, { replace = false } = {}) {
  const [previousHash, hash] = [buildHash(), buildHash(changes)];
  if (replace) history.replaceState(history.state, "", hash);
  else if (hash !== previousHash) history.pushState({ previousHash }, "", hash);
  updateState({ ...changes, isHistoryNavigation: false });
}

// As `navigate`, but pops the current browser history entry if the previous one has the same URL.
export function navigateBack(changes) {
  if (history.state?.previousHash !== buildHash(changes)) {
    return navigate(changes, { replace: true });
  }
  history.back();
  updateState(changes);
}

export function loadStateFromUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const [key, parameter] of URL_PARAMETERS) {
    const values = parameters.getAll(parameter).filter(Boolean);
    updateState({ [key]: Array.isArray(state[key]) ? values : (values[0] ?? "") });
  }
  if (!VIEWS.includes(state.view)) updateState({ view: getDefaultView() });
  updateState({ isHistoryNavigation: true });
}
