// Notices at the bottom of the viewport, for progress, results and errors.

import { $, $$, addListener, createButton, createElement } from "./dom.js";

const RESULT_DURATION_MS = 8000;
const list = $("#notices");

export const closeNotice = (key) => $(`[data-key="${key}"]`, list)?.remove();

// Shows a notice and returns its element.
//   kind     "result" closes after RESULT_DURATION_MS, "error" when the user dismisses it, and
//            "progress" when the caller removes the element
//   key      replaces the open notice that has the same key. Results share one
//   actions  maps button texts to callbacks
//   details  an element to show below `text`
export function showNotice({ text, kind = "result", key, actions = {}, details = "" }) {
  const message = createElement("p", { role: kind === "error" ? "alert" : null }, text);
  const notice = createElement("li", { className: "notice" }, message);
  const close = () => notice.remove();
  for (const [name, callback] of Object.entries(actions)) {
    const onClick = () => {
      close();
      callback();
    };
    notice.append(createButton(name, onClick));
  }
  if (kind !== "progress") {
    notice.append(createButton("×", close, { className: "dismiss", ariaLabel: "Dismiss" }));
  }
  notice.append(details);
  if (kind === "result") {
    key = kind;
    setTimeout(close, RESULT_DURATION_MS);
  }
  if (key) closeNotice(key);
  Object.assign(notice.dataset, { kind, key: key ?? "" });
  return list.appendChild(notice);
}

export const showError = (text, options) => showNotice({ ...options, text, kind: "error" });

// Runs in the capture phase, so that the same Escape does not close a dialog or clear the selection.
function dismissErrorsOnEscape(event) {
  const errors = $$("[data-kind=error]", list);
  if (event.key !== "Escape" || !errors.length) return;
  event.preventDefault();
  event.stopPropagation();
  for (const notice of errors) notice.remove();
}

document.addEventListener("keydown", dismissErrorsOnEscape, { capture: true });

// Content outside a modal dialog is inert, so the list moves into the topmost open dialog.
const dialogObserver = new MutationObserver(() =>
  ($$("dialog[open]").at(-1) ?? document.body).append(list),
);
for (const dialog of $$("dialog")) dialogObserver.observe(dialog, { attributeFilter: ["open"] });

addListener(window, "unhandledrejection", ({ reason }) => showError(reason.message));
