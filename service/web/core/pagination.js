// Infinite scrolling, with scroll restoration on Back and Forward.

import { $, addListener, runWhenVisible } from "./dom.js";
import { createLoader } from "./loader.js";
import { runAfterRender, state, updateState, watchState } from "./state.js";

const PAGE_SIZE = 60;
const INITIAL_POSITION = { scrollTop: 0, entryCount: 1 };

// While `view` is open, maintains `state[stateKey]` as a list, {entries, nextRequest, ...}, that
// grows as the user scrolls. A change of `keys` starts a new list. A change to the gallery reloads
// as many entries as were shown.
//   buildFirstRequest(pageSize)  returns the request for the first page
//   fetchPage(request, signal)   resolves to {entries, nextRequest, ...}. The list keeps the other
//                                properties of the first page
// Returns a function that loads the next page.
export function createPaginator(selector, { view, keys, stateKey, buildFirstRequest, fetchPage }) {
  const moreButton = $(`${selector} .more`);
  const positionsByQuery = new Map();
  let renderedQuery = null; // set once the query's list is rendered and its scroll is restored
  let targetCount, moreObserver;

  const reload = createLoader(selector, [...keys, "view", "galleryRevision"], async (signal) => {
    const query = state.view === view && JSON.stringify(keys.map((key) => state[key]));
    if (query !== renderedQuery) renderedQuery = null;
    if (!query) return;
    const position = (state.isHistoryNavigation && positionsByQuery.get(query)) || INITIAL_POSITION;
    const revision = state.galleryRevision;
    let list = state[stateKey];
    const isNewQuery = list?.query !== query;
    $(`${selector} .listing`).classList.toggle("loaded-content", isNewQuery);
    if (!renderedQuery) targetCount = position.entryCount;
    if (isNewQuery || list.revision !== revision) {
      const pageSize = Math.min(Math.max(targetCount, PAGE_SIZE), state.model.limits.max_k);
      list = { query, revision, entries: [], nextRequest: buildFirstRequest(pageSize) };
    }
    while (list.nextRequest && list.entries.length < targetCount) {
      const page = await fetchPage(list.nextRequest, signal);
      const entries = [...list.entries, ...page.entries];
      list = { ...page, ...list, entries, nextRequest: page.nextRequest };
    }
    targetCount = Math.max(targetCount, list.entries.length);
    updateState({ [stateKey]: list });
    if (renderedQuery) return;
    runAfterRender(() => {
      scrollTo(0, position.scrollTop);
      renderedQuery = query;
      savePosition();
    });
  });

  function savePosition() {
    if (!renderedQuery) return;
    positionsByQuery.set(renderedQuery, { scrollTop: scrollY, entryCount: targetCount });
  }

  function loadNextPage() {
    if (!renderedQuery || !state[stateKey].nextRequest) return;
    targetCount = state[stateKey].entries.length + 1;
    reload();
  }

  addListener(window, "scroll", savePosition);
  addListener(moreButton, "click", loadNextPage);
  watchState([stateKey], () => {
    moreButton.hidden = !state[stateKey]?.nextRequest;
    moreObserver?.disconnect();
    moreObserver = runWhenVisible(moreButton, loadNextPage);
  });
  return loadNextPage;
}
