// The HTTP client. A request is plain data, {path, method, params, image, json}, so that curl.js
// can print it. With an `image`, `params` are sent as form fields, and otherwise in the query.

import { getApiKey, replaceApiKey } from "./auth.js";
import { RequestError } from "./errors.js";
import { formatFileSize } from "./format.js";
import { state } from "./state.js";

const WRITE_TIMEOUT_MS = 30_000;
const CONCURRENCY = 3; // of the browser's six connections, so that reads are not starved

export const getItemPath = (id) => `/gallery/${encodeURIComponent(id)}`;
export const getCollectionPath = (name) => `/collections/${encodeURIComponent(name)}`;

// Returns [name, value] pairs. An array repeats its name, and empty values are omitted.
export const toParamPairs = (params = {}) =>
  Object.entries(params)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => (value ?? "") !== "");

export const addParams = (request, params) => ({
  ...request,
  params: { ...request.params, ...params },
});

// Uses only the cursor of `response.next`, because its path may lack a proxy's prefix.
export const getNextPageRequest = (request, { next }) =>
  next && addParams(request, { cursor: new URL(next, location).searchParams.get("cursor") });

// The URL is relative to the document, so that a proxy can serve the UI under a path prefix.
export function buildUrl({ path, params, image }) {
  const url = new URL(`.${path}`, document.baseURI);
  if (!image) url.search = new URLSearchParams(toParamPairs(params));
  return url.href;
}

// Resolves to the parsed JSON response, or to a Blob for any other media type.
export async function sendRequest(request, signal) {
  if (request.image) await validateFile(request.image.blob);
  const apiKey = getApiKey();
  const { status, body } = await fetchResponse(request, apiKey, signal).catch(() => {
    signal?.throwIfAborted();
    const message = "The server cannot be reached. Check that it is running.";
    throw new RequestError("unreachable", message, true);
  });
  if (status === 401) return replaceApiKey(apiKey).then(() => sendRequest(request, signal));
  signal?.throwIfAborted();
  if (status < 400) return body;
  const { code = "unknown", message = `The server responded with status ${status}.` } =
    body.error ?? {};
  throw new RequestError(code, message, status >= 500 || [408, 429].includes(status));
}

// As `sendRequest`, with a timeout, so that a write that hangs is reported to the user.
export function sendWithTimeout(request) {
  const controller = new AbortController();
  const timeoutError = new RequestError("unreachable", "The server did not respond in time.", true);
  const timer = setTimeout(() => controller.abort(timeoutError), WRITE_TIMEOUT_MS);
  return sendRequest(request, controller.signal).finally(() => clearTimeout(timer));
}

async function fetchResponse(request, apiKey, signal) {
  const response = await fetch(buildUrl(request), {
    method: request.method ?? (request.image ? "POST" : "GET"),
    headers: {
      ...(apiKey && { Authorization: `Bearer ${apiKey}` }),
      ...(request.json && { "Content-Type": "application/json" }),
    },
    body: request.image ? buildFormData(request) : JSON.stringify(request.json),
    signal,
  });
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  return { status: response.status, body: await (isJson ? response.json() : response.blob()) };
}

function buildFormData({ params, image }) {
  const formData = new FormData();
  for (const [name, value] of toParamPairs(params)) formData.append(name, value);
  formData.append("file", image.blob, image.name);
  return formData;
}

// `fetch` would report an oversized or unreadable file as a network error.
async function validateFile(blob) {
  const maxBytes = state.model.limits.max_file_bytes;
  if (blob.size > maxBytes) {
    const limit = formatFileSize(maxBytes);
    const message = `The file is over this server’s limit of ${limit}. Choose a smaller one.`;
    throw new RequestError("too_large", message);
  }
  try {
    await blob.slice(0, 1).arrayBuffer();
  } catch {
    const message = "The file cannot be read. It may have been moved or changed.";
    throw new RequestError("unreadable", message);
  }
}

// Returns the concatenated `response[key]` of every page of a paginated route.
export async function fetchAllPages(firstRequest, key) {
  const entries = [];
  let request = addParams(firstRequest, { limit: state.model.limits.max_k });
  while (request) {
    const response = await sendWithTimeout(request);
    entries.push(...response[key]);
    request = getNextPageRequest(request, response);
  }
  return entries;
}

// Awaits `callback(value)` for each of `values`, starting them in order, CONCURRENCY at a time.
export async function runConcurrently(values, callback) {
  const queue = values.values();
  const runWorker = async () => {
    for (const value of queue) await callback(value);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, runWorker));
}
