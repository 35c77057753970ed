// Loads the data for a region of the document, and shows when the request is slow or has failed.

import { $, createButton, createElement } from "./dom.js";
import { watchState } from "./state.js";

const SLOW_THRESHOLD_MS = 4000;
const retryListeners = [];

export const addRetryListener = (listener) => retryListeners.push(listener);

// One lost connection fails several loads, so every "Try again" button retries all of them.
export function retryFailedLoads() {
  for (const listener of retryListeners) listener();
}

// Calls `load(signal, reportProgress)` whenever one of the state's `keys` changes. Each call aborts
// the previous one, so a stale response never replaces a newer one. The region's `data-status` lets
// the style sheet dim, and then hide, its `.loaded-content`. A multi-request `load` calls
// `reportProgress` after each response to restart the slow timer.
// Returns a function that calls `load` again.
export function createLoader(selector, keys, load) {
  const region = $(selector);
  const message = createElement("p", { role: "status" });
  const retryButton = createButton("Try again", retryFailedLoads);
  region.append(createElement("div", { className: "load-status" }, message, retryButton));
  let controller;

  async function reload() {
    controller?.abort();
    controller = new AbortController();
    const { signal } = controller;
    let slowTimer;

    function setStatus(status, text = "") {
      clearTimeout(slowTimer);
      if (signal.aborted) return;
      region.dataset.status = status;
      message.textContent = text;
      if (!["loading", "partial"].includes(status)) return;
      const slowText = "The server is slow to respond. Still waiting…";
      slowTimer = setTimeout(setStatus, SLOW_THRESHOLD_MS, "slow", slowText);
    }

    setStatus("loading");
    try {
      await load(signal, () => setStatus("partial"));
      setStatus("done");
    } catch (error) {
      setStatus("failed", error.message);
    }
  }

  addRetryListener(() => ["slow", "failed"].includes(region.dataset.status) && reload());
  watchState(keys, reload);
  return reload;
}
