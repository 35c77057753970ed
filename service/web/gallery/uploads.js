// The operation that adds images to the gallery.

import { sendRequest } from "../core/api.js";
import { formatCount, joinParts } from "../core/format.js";
import { runOperation } from "../core/operations.js";
import { patchItem, trashItem } from "./edits.js";
import { generateId } from "./files.js";

const itemIdsByImage = new WeakMap();
const lastTaskByFileSize = new Map();

// Returns the id of the item that `image` was last saved as, if any.
export const getSavedItemId = (image) => itemIdsByImage.get(image);

// Runs `task` after all earlier tasks for files of this size. Identical files are then written in
// the order that the user gave them, so the latest label wins, while other files run concurrently.
function runInFileOrder({ blob: { size } }, task) {
  const result = (lastTaskByFileSize.get(size) ?? Promise.resolve()).then(task, task);
  lastTaskByFileSize.set(size, result);
  return result;
}

function buildUploadRequest({ image, id, label, collection, deduplicate }) {
  // `deduplicate` would overwrite an existing item's `path`, which may belong to an indexed file.
  const metadata = image.path && !deduplicate ? JSON.stringify({ path: image.path }) : "";
  return { path: "/gallery", image, params: { id, label, collection, metadata, deduplicate } };
}

async function restoreLabels(items) {
  const restored = await Promise.all(items.map((item) => patchItem(item, { label: item.label })));
  return restored.some(Boolean);
}

async function sendUpload(upload, signal) {
  const { image, label } = upload;
  const { id, existing = [] } = await sendRequest(buildUploadRequest(upload), signal);
  itemIdsByImage.set(image, id);
  // After a lost response, a retry finds the item that the first attempt added.
  const isAdded = !existing.length || id === upload.id;
  const relabelledItems = existing.filter((item) => label && item.label !== label);
  if (!isAdded && !relabelledItems.length) return null;
  const revert = () => (isAdded ? trashItem({ id }) : restoreLabels(relabelledItems));
  const undo = async () => (await runInFileOrder(image, revert)) && { upload, isAdded };
  return { upload, isAdded, undo };
}

const describeUploads = (uploads) =>
  uploads.length === 1
    ? uploads[0].image.path || uploads[0].image.name
    : formatCount(uploads.length, "image");

// Returns `describeAdded(subject, uploads)` followed by `describeRelabelled(subject, uploads)`.
function describeResults(results, describeAdded, describeRelabelled) {
  const describeGroup = (describe, isAdded) => {
    const uploads = results
      .filter((result) => result.isAdded === isAdded)
      .map(({ upload }) => upload);
    return uploads.length && describe(describeUploads(uploads), uploads);
  };
  return joinParts(
    [describeGroup(describeAdded, true), describeGroup(describeRelabelled, false)],
    " ",
  );
}

function describeSharedLabel(uploads) {
  const [{ label }] = uploads;
  return label && uploads.every((upload) => upload.label === label) ? ` as “${label}”` : "";
}

// `entries` are {image, label}. With `deduplicate`, a file whose bytes are already in `collection`
// relabels that item and is not added again. Resolves to whether no upload failed.
export function uploadImages(entries, collection, { deduplicate }) {
  const operation = {
    verb: "add",
    isAbortable: true,
    describeTargets: describeUploads,
    apply: (upload, signal) => runInFileOrder(upload.image, () => sendUpload(upload, signal)),
    describeResult: (_, results) =>
      describeResults(
        results,
        (subject, uploads) => `Added ${subject} to “${collection}”${describeSharedLabel(uploads)}.`,
        (subject, uploads) => `Relabelled ${subject}${describeSharedLabel(uploads)}.`,
      ),
    describeNoChange: (subject) => `Skipped ${subject}: already in “${collection}”.`,
    describeUndo: (_, results) =>
      describeResults(
        results,
        (subject) => `Moved ${subject} to the trash.`,
        (subject) => `Restored the label of ${subject}.`,
      ),
  };
  // The id is generated here, so that a retry after a lost response cannot add a second item.
  const uploads = entries.map((entry) => ({ ...entry, id: generateId(), collection, deduplicate }));
  return runOperation(operation, uploads);
}
