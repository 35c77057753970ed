// Turns chosen and dropped files into image objects: {blob, name, isOnDisk, path}. `path` is set
// only for a file from a directory. A drawing has `isDrawing`.

import { $ } from "../core/dom.js";

// `crypto.randomUUID` exists only in secure contexts.
export const generateId = () =>
  [...crypto.getRandomValues(new Uint8Array(16))]
    .map((byte) => byte.toString(16).padStart(2, "0"))
    .join("");

export const createImage = (file, path = file.webkitRelativePath) => ({
  blob: file,
  name: file.name,
  isOnDisk: true,
  path,
});

// Opens the file chooser of the hidden input `selector`, and calls `onChoose(images)`.
export function chooseFiles(selector, onChoose) {
  const input = $(selector);
  input.value = ""; // otherwise choosing the same file again fires no change event
  input.onchange = () => onChoose([...input.files].map((file) => createImage(file)));
  input.click();
}

// Browsers give an empty media type to formats that they do not know. The server decides on those.
export const mayBeImage = ({ blob }) => /^(image\/|$)/.test(blob.type);

export const isPdf = ({ blob }) => blob.type === "application/pdf";

// The first path segment is exempt, because the user chose that directory.
export const isHiddenFile = ({ path }) => path.includes("/.");

async function* walkEntry(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return yield createImage(file, entry.fullPath.slice(1));
  }
  const reader = entry.createReader();
  // `readEntries` returns at most 100 entries per call.
  for (;;) {
    const children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!children.length) return;
    for (const child of children) if (!child.name.startsWith(".")) yield* walkEntry(child);
  }
}

// Returns every file of a drop's DataTransfer, including those in directories.
export async function listDroppedFiles({ items }) {
  // The browser empties `items` at the first await, so all of them are read before it.
  const droppedItems = [...items]
    .filter(({ kind }) => kind === "file")
    .map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const images = [];
  for (const [entry, file] of droppedItems) {
    if (entry?.isDirectory) for await (const image of walkEntry(entry)) images.push(image);
    else images.push(createImage(file));
  }
  return images;
}
