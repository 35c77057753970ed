// Formats and compares values for display.

export const formatCount = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString()} ${count === 1 ? noun : plural}`;

export const formatPercent = (fraction, digits = 0) => `${(100 * fraction).toFixed(digits)}%`;

export const formatFileSize = (bytes) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;

// A metadata value is a scalar or a list of strings.
export const formatFieldValue = (value) => [value].flat().join(", ");

// Joins the truthy elements of `parts`.
export const joinParts = (parts, separator = " · ") => parts.filter(Boolean).join(separator);

export const compareNames = new Intl.Collator(undefined, { numeric: true }).compare;
