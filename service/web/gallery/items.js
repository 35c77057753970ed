// Display names and descriptions of gallery items.

import { formatCount, formatFileSize, joinParts } from "../core/format.js";

const GENERATED_ID = /^[0-9a-f]{32}$/;

export const getId = ({ id }) => id;

// A generated id means nothing to the user, so it is never used as the name.
export function getItemName({ id, name, label }) {
  const customId = GENERATED_ID.test(id) ? null : id;
  return name ?? customId ?? (label ? `an image labelled ${label}` : "an image with no name");
}

export const describeItems = (items) =>
  items.length === 1 ? getItemName(items[0]) : formatCount(items.length, "image");

export const getFilePath = ({ metadata: { root, path } }) => joinParts([root, path], "/");

// Describes the user's original file, whose size is unknown for some items.
export const formatItemSize = ({ width, height, bytes }) =>
  joinParts([width && `${width} × ${height}`, bytes && formatFileSize(bytes)]);
