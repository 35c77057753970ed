// Moves the keyboard focus to a nearby control when the focused one is removed, hidden or disabled.
// Browsers reset it to the body, from where a keyboard user has to tab through the whole page.

import { $, $$, addListener } from "./dom.js";

// When one of these closes, the focus returns to where it was before it entered.
const OVERLAYS = "#notices, dialog.card";
// Text inputs are excluded, because focusing one opens a phone's on-screen keyboard.
const FALLBACK_CONTROLS = "button:not(.danger), a[href], summary";

let focusedElement = null;
let anchorPath = []; // the last element focused outside OVERLAYS, followed by its ancestors

const isFocusable = (element) =>
  element.isConnected && !element.disabled && element.checkVisibility({ visibilityProperty: true });

// Returns the closest control in `container` before `anchor`, or else the first.
function findNearestControl(container, anchor) {
  const controls = $$(FALLBACK_CONTROLS, container).filter(isFocusable);
  const precedesAnchor = (control) =>
    anchor.isConnected &&
    anchor.compareDocumentPosition(control) & Node.DOCUMENT_POSITION_PRECEDING;
  return controls.findLast(precedesAnchor) ?? controls[0];
}

function findFallback() {
  const [anchor, ...ancestors] = anchorPath;
  if (anchor && isFocusable(anchor)) return anchor;
  for (const ancestor of ancestors.filter(isFocusable)) {
    const control = findNearestControl(ancestor, anchor);
    if (control || ancestor.matches("[tabindex]")) return control ?? ancestor;
  }
  return $("main");
}

function restoreFocus() {
  const isLost =
    focusedElement &&
    !isFocusable(focusedElement) &&
    [focusedElement, document.body].includes(document.activeElement);
  if (isLost) findFallback().focus({ preventScroll: true });
}

addListener(document, "focusin", (event) => {
  focusedElement = event.target;
  if (focusedElement.closest(OVERLAYS)) return;
  anchorPath = event.composedPath().filter((target) => target instanceof Element);
});

new MutationObserver(restoreFocus).observe(document.body, {
  subtree: true,
  childList: true,
  attributeFilter: ["hidden", "disabled", "open", "data-status"],
});
