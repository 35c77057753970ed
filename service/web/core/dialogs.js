// Modal prompts. Each resolves to null if the user cancels.

import { $, addListener, createElement, getNormalizedValue } from "./dom.js";

const dialog = $("#prompt");
const [input, select] = [$("input", dialog), $("select", dialog)];

// Resolves to the element of `buttons` that was clicked. The first is the default.
// `text` is a string or an element, and `control` is `input` or `select`.
export function promptChoice({ title, text = "", buttons, cancelText = "Cancel", control }) {
  $("#prompt-title").textContent = title;
  $("#prompt-text").replaceChildren(text);
  $(".close", dialog).textContent = cancelText;
  for (const element of [input, select]) element.hidden = element.disabled = element !== control;
  const createSubmitButton = (value, index) =>
    createElement("button", { value, className: index ? "" : "primary" }, value);
  $("#prompt-buttons").replaceChildren(...buttons.map(createSubmitButton));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue || null)));
}

export const promptConfirmation = (title, text, buttonText) =>
  promptChoice({ title, text, buttons: [buttonText] });

export async function promptName(title, options) {
  const { value = "", placeholder = "", datalistId = "", required = true } = options;
  Object.assign(input, { value, placeholder, required });
  input.setAttribute("list", datalistId);
  const choice = promptChoice({ title, buttons: ["Apply"], control: input });
  input.select();
  return (await choice) && getNormalizedValue(input);
}

export async function promptOption(title, values, buttonText) {
  select.replaceChildren(...values.map((value) => createElement("option", { value }, value)));
  return (await promptChoice({ title, buttons: [buttonText], control: select })) && select.value;
}

// The second click of the double click that opened the dialog must not submit it.
addListener(dialog, "click", (event) => event.detail > 1 && event.preventDefault());
