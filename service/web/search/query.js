// Loads the results of the current query, or the gallery's items while there is no query.

import { addParams, getNextPageRequest, sendRequest } from "../core/api.js";
import { createPaginator } from "../core/pagination.js";
import { EMPTY_QUERY } from "../core/router.js";
import { state, watchState } from "../core/state.js";
import { needsOtherModel } from "../gallery/required-model.js";
import { FILTER_KEYS, getFilterParams } from "./filters.js";
import { hasImageQuery, hasQuery } from "./search-box.js";

export const SEARCH_KEYS = [...Object.keys(EMPTY_QUERY), ...FILTER_KEYS, "sort", "groupBy"];

const MAX_OFFSET = 10_000; // the API's limit
const VIEWER_LOOKAHEAD = 20; // results kept loaded after the item in the viewer

// A query image is held in memory only, while its key stays in the URL after a reload.
export const isQueryImageMissing = () =>
  Boolean(state.queryImageKey) && !state.queryImages[state.queryImageKey];

export function buildSearchRequest(pageSize) {
  const { text, negativeText, queryItemId, queryImageKey, sort, groupBy } = state;
  if (!hasQuery()) {
    return { path: "/gallery", params: { ...getFilterParams(), sort, limit: pageSize } };
  }
  const params = { not_text: negativeText, ...getFilterParams(), group_by: groupBy, k: pageSize };
  if (!hasImageQuery()) return { path: "/search", params: { q: text, check_fit: true, ...params } };
  if (isQueryImageMissing()) {
    throw new Error("The image of this search is not kept over a reload. Choose it again.");
  }
  const image = state.queryImages[queryImageKey];
  return { path: "/similar", image, params: { text, id: queryItemId, ...params } };
}

async function fetchPage(request, signal) {
  const response = { ...(await sendRequest(request, signal)), path: request.path };
  if (request.path === "/gallery") {
    const nextRequest = getNextPageRequest(request, response);
    return { ...response, entries: response.items, nextRequest };
  }
  const { k, offset = 0 } = request.params;
  // Keyword matches do not depend on the model, so they are valid with the wrong one too.
  const hasWrongModel = needsOtherModel(request.params.collection);
  const entries = response.results.filter((item) => !hasWrongModel || item.full_match);
  const hasNextPage = entries.length === k && offset + k <= MAX_OFFSET;
  const nextRequest = hasNextPage && addParams(request, { offset: offset + k });
  return { ...response, entries, nextRequest, hasWrongModel };
}

const loadNextPage = createPaginator("#results", {
  view: "search",
  keys: [...SEARCH_KEYS, "requiredModel"],
  stateKey: "results",
  buildFirstRequest: buildSearchRequest,
  fetchPage,
});

watchState(["results", "viewerItemId"], () => {
  const lastItems = state.results?.entries.slice(-VIEWER_LOOKAHEAD) ?? [];
  if (lastItems.some(({ id }) => id === state.viewerItemId)) loadNextPage();
});
