// The dialog that adds files or directories to the gallery.

import { $, $$, addListener, getNormalizedValue } from "../core/dom.js";
import { compareNames, formatCount, joinParts } from "../core/format.js";
import { EMPTY_FILTERS, EMPTY_QUERY, navigate } from "../core/router.js";
import { state } from "../core/state.js";
import { getTargetCollection } from "./collections.js";
import { chooseFiles, isHiddenFile, mayBeImage } from "./files.js";
import { uploadImages } from "./uploads.js";

const MAX_LISTED_NAMES = 3;
const dialog = $("#add-dialog");
const directoryCheckbox = $("#label-by-directory");
let files = [];

const getImages = () => files.filter(mayBeImage);

const formatNames = (names) =>
  names.slice(0, MAX_LISTED_NAMES).join(", ") + (names.length > MAX_LISTED_NAMES ? ", …" : "");

// Returns a label for each of `images`. As in `clipserve index`, it is the top subdirectory: the
// first path segment at which the images' directories differ, or else their common directory.
function getDirectoryLabels(images) {
  const paths = images.map(({ path }) => path.split("/").slice(0, -1));
  const longestPath = paths.reduce((a, b) => (b.length > a.length ? b : a), []);
  const depth = longestPath.findIndex((name, index) => paths.some((path) => path[index] !== name));
  return paths.map((path) => path.at(depth) ?? "");
}

const getDistinctDirectoryLabels = () =>
  [...new Set(getDirectoryLabels(getImages()))].filter(Boolean);

function renderDialog() {
  const images = getImages();
  const skippedCount = files.length - images.length;
  const directoryLabels = getDistinctDirectoryLabels();
  $("#add-count").textContent = images.length
    ? formatCount(images.length, "image")
    : "Drop images or folders here";
  const lines = [
    formatNames(images.map(({ name }) => name)),
    skippedCount && `Skipping ${formatCount(skippedCount, "file")} of another kind.`,
  ];
  $("#add-names").textContent = joinParts(lines, "\n");
  $("#add-submit").disabled = !images.length;
  directoryCheckbox.closest("label").hidden = !directoryLabels.length;
  $("#directory-labels").textContent = formatNames(directoryLabels);
  $("#add-label").disabled = directoryCheckbox.checked;
}

// Opens the dialog if it is closed, and appends `newFiles` to its files.
export function openAddDialog(newFiles = []) {
  if (!dialog.open) {
    files = [];
    directoryCheckbox.checked = false;
    $("#add-label").value = state.view === "classify" ? $("#save-label").value : "";
    $("#add-collection").value = getTargetCollection();
    dialog.showModal();
  }
  const hadClassDirectories = getDistinctDirectoryLabels().length > 1;
  files = [...files, ...newFiles.filter((file) => !isHiddenFile(file))];
  files.sort((a, b) => compareNames(a.path || a.name, b.path || b.name));
  // In Teach, a single directory is a class too. A typed label or an earlier choice takes priority.
  const minLabelCount = state.view === "teach" ? 1 : 2;
  const hasClassDirectories = getDistinctDirectoryLabels().length >= minLabelCount;
  if (hasClassDirectories && !hadClassDirectories && !$("#add-label").value) {
    directoryCheckbox.checked = true;
  }
  renderDialog();
}

addListener("#add-form", "submit", () => {
  if (!dialog.open) return; // the second click of a double click
  const isTeaching = state.view === "teach";
  const collection = getNormalizedValue($("#add-collection"));
  const images = getImages();
  const labels = directoryCheckbox.checked
    ? getDirectoryLabels(images)
    : images.map(() => getNormalizedValue($("#add-label")));
  const entries = images.map((image, index) => ({ image, label: labels[index].normalize() }));
  uploadImages(entries, collection, { deduplicate: isTeaching });
  dialog.close();
  $("#save-label").value = "";
  if (isTeaching) return navigate({ collection });
  const collectionFilter = state.collection && collection;
  navigate({ ...EMPTY_QUERY, ...EMPTY_FILTERS, view: "search", collection: collectionFilter });
});
addListener(directoryCheckbox, "change", renderDialog);
addListener("#add-files", "click", () => chooseFiles("#images-input", openAddDialog));
addListener("#add-directory", "click", () => chooseFiles("#directory-input", openAddDialog));
for (const button of $$(".add-images")) addListener(button, "click", () => openAddDialog());
