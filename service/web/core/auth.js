// The API key, which is stored for this tab only.

import { $ } from "./dom.js";
import { incrementState } from "./state.js";

let pendingPrompt = null;

export const getApiKey = () => sessionStorage.getItem("key");

export function clearApiKey() {
  sessionStorage.removeItem("key");
  location.reload();
}

// Resolves once the user has entered a new key. Concurrent 401 responses share one dialog.
export async function replaceApiKey(rejectedKey) {
  if (getApiKey() !== rejectedKey) return;
  pendingPrompt ??= promptForApiKey().finally(() => (pendingPrompt = null));
  await pendingPrompt;
}

async function promptForApiKey() {
  const dialog = $("#key-dialog");
  $("#key-note").textContent = getApiKey()
    ? "That key was not accepted. Try again."
    : "Ask whoever runs the server for it. It is kept in this tab only.";
  do {
    $("#key").value = "";
    dialog.showModal(); // reopens after Escape, because every view needs the key
    await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  } while (!$("#key").validity.valid);
  sessionStorage.setItem("key", $("#key").value.trim());
  incrementState("keyRevision");
}
