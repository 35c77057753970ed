// DOM helpers. Text from the user or the server enters the document only as text nodes.

export const $ = (selector, root = document) => root.querySelector(selector);
export const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const createButton = (text, onclick, properties) =>
  createElement("button", { type: "button", onclick, ...properties }, text);

export const cloneTemplate = (selector) =>
  document.importNode($(selector).content.firstElementChild, true);

// `target` is an EventTarget or a selector. A form's default submission is prevented.
export function addListener(target, type, listener) {
  (typeof target === "string" ? $(target) : target).addEventListener(type, (event) => {
    if (type === "submit") event.preventDefault();
    listener(event);
  });
}

// For a button whose target changes after each click, so that a double click affects one target.
export const ignoreDoubleClick = (listener) => (event) => {
  if (event.detail <= 1) listener();
};

export const isTextInputEvent = ({ target }) =>
  target.matches?.("textarea, select, input:not([type=checkbox])");

// Calls `listener(event)` for `key` without a modifier, outside text inputs and dialogs.
export function addShortcut(key, listener) {
  addListener(document, "keydown", (event) => {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (event.key !== key || hasModifier || isTextInputEvent(event) || $("dialog[open]")) return;
    listener(event);
  });
}

// Asks for confirmation before the tab closes or reloads while `predicate()` is true.
export const confirmUnloadIf = (predicate) =>
  addListener(window, "beforeunload", (event) => predicate() && event.preventDefault());

// Trims and NFC-normalizes as the server does, so that the result equals the stored name.
export const getNormalizedValue = (input) => input.value.trim().normalize();

export const setDatalistOptions = (selector, values) =>
  $(selector).replaceChildren(...values.map((value) => createElement("option", { value })));

// Calls `callback` once, when `element` is in or near the viewport. Returns the observer.
export function runWhenVisible(element, callback) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      callback();
    },
    { rootMargin: "400px" },
  );
  observer.observe(element);
  return observer;
}
