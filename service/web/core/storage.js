// Persists part of the state in localStorage, separately for each service path and model.

import { addListener } from "./dom.js";
import { state, updateState, watchState } from "./state.js";

// Reloaded when another tab writes them; otherwise the tabs would overwrite each other's entries.
const CROSS_TAB_KEYS = ["namedClasses", "approved"];
const PERSISTED_KEYS = [...CROSS_TAB_KEYS, "mode", "prompts"];

const getStorageKey = (key) => `clipserve ${location.pathname} ${state.model.name} ${key}`;

export function loadStateFromStorage(keys = PERSISTED_KEYS) {
  for (const key of keys) {
    updateState({ [key]: JSON.parse(localStorage.getItem(getStorageKey(key))) ?? state[key] });
  }
}

for (const key of PERSISTED_KEYS) {
  watchState([key], () => localStorage.setItem(getStorageKey(key), JSON.stringify(state[key])));
}
addListener(window, "storage", () => state.model && loadStateFromStorage(CROSS_TAB_KEYS));
