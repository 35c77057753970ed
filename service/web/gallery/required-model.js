// Names the model that the gallery needs, when the server has loaded another by default. That
// model's similarities between the user's images are arbitrary, so the views do not show them.

import { quoteForShell } from "../core/curl.js";
import { $ } from "../core/dom.js";
import { state, watchState } from "../core/state.js";
import { SAMPLES } from "./collections.js";

// The samples come with the loaded model, so they are always searchable.
export const needsOtherModel = (collection) =>
  Boolean(state.requiredModel) && collection !== SAMPLES;

export const describeRequiredModel = () =>
  `This gallery needs the model ${state.requiredModel}, but the server is running ${state.model.name}.`;

watchState(["requiredModel"], () => {
  $("#required-model").hidden = !state.requiredModel;
  if (!state.requiredModel) return;
  $("#required-model strong").textContent = describeRequiredModel();
  $("#required-model code").textContent =
    `clipserve serve --model ${quoteForShell(state.requiredModel)}`;
});
