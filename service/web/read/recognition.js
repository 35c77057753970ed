// Sends the Read view's files to /read, one page per request, so that results appear progressively.

import { sendRequest } from "../core/api.js";
import { $, addListener } from "../core/dom.js";
import { formatCount } from "../core/format.js";
import { createLoader } from "../core/loader.js";
import { showError, showNotice } from "../core/notices.js";
import { state, updateState, watchState } from "../core/state.js";
import { renderCommand } from "../input/preview.js";
import { mergePageResults, mergeRegionResults } from "./numbers.js";
import { applyPattern, findFile, getCurrentFile, isFileComplete, updateFile } from "./ocr-files.js";
import { addAndFocusNumber } from "./table.js";

const buildReadRequest = (image, params) => ({
  path: "/read",
  image,
  params: { pattern: state.pattern, ...params },
});

// The file on screen has priority.
const findIncompleteFile = () =>
  [getCurrentFile(), ...state.ocrFiles].find((file) => file && !isFileComplete(file));

async function readNextPage({ image, completedPageCount }, signal) {
  const page = completedPageCount + 1;
  try {
    const response = await sendRequest(buildReadRequest(image, { page }), signal);
    updateFile(image, (file) => ({
      // The response has the `rotation` of the requested page only.
      pages: response.pages.map((entry, index) =>
        index < completedPageCount ? file.pages[index] : entry,
      ),
      numbers: mergePageResults(file.numbers, page, response.numbers),
      completedPageCount: page,
    }));
  } catch (error) {
    // These errors would fail every file. Any other belongs to this file, and the rest continue.
    if (signal.aborted || error.isRetryable || error.code === "bad_pattern") throw error;
    updateFile(image, () => ({ error: error.message }));
  }
  updateState({ processedImage: image });
}

createLoader("#ocr-status", ["ocrRevision"], async (signal, reportProgress) => {
  for (let file = findIncompleteFile(); file; file = findIncompleteFile()) {
    await readNextPage(file, signal);
    reportProgress();
  }
});

// Reads `box` on `page` of `image`, and adds the new numbers to the file's results.
export async function readRegion(image, page, box) {
  const progress = showNotice({ text: "Reading the region…", kind: "progress" });
  try {
    const { numbers } = await sendRequest(buildReadRequest(image, { page, region: box.join(",") }));
    const file = findFile(image);
    if (!file) return;
    const describe = (added) => `Added ${formatCount(added.length, "number")} from the region.`;
    if (mergeRegionResults(file, numbers, describe).length) return;
    showNotice({
      text: numbers.length
        ? "That region has no new number."
        : "No digits were found in that region.",
      actions: { "Type it in": () => addAndFocusNumber(image, page, box) },
    });
  } catch (error) {
    const actions = error.isRetryable ? { "Try again": () => readRegion(image, page, box) } : {};
    showError(`Could not read the region. ${error.message}`, { actions });
  } finally {
    progress.remove();
  }
}

watchState(["view", "image", "pattern"], () => {
  if (state.view === "read") renderCommand(state.image && buildReadRequest(state.image));
});

addListener("#pattern-form", "submit", () => applyPattern($("#pattern").value));
addListener("#pattern", "input", ({ target }) => {
  if (!target.value && state.pattern) applyPattern("");
});
