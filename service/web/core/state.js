// The application state. Event handlers call `updateState`, and modules render in `watchState`
// callbacks. Values are replaced, never mutated, so that a change is detected by identity.

export const state = {
  model: null, // the response of GET /model
  requiredModel: null, // the model that indexed the gallery, if the server runs another
  collections: null, // from GET /collections
  fields: null, // from GET /fields, for the selected collection
  galleryRevision: 0, // incremented to reload everything that shows the gallery
  keyRevision: 0, // incremented when the user enters an API key
  undoHistory: [], // see undo-history.js

  // Synchronized with the URL by router.js.
  view: "",
  text: "",
  negativeText: "", // `not_text` in the API
  queryItemId: "", // the item to find similar images to
  queryImageKey: "", // or a key of `queryImages`
  sort: "", // applies only without a query
  groupBy: "", // a metadata field; applies only with a query
  collection: "", // a filter, and in Teach the classifier being edited
  labels: [],
  where: [], // metadata conditions, each as "field:operator:value"
  classifier: "", // the collection that Classify uses instead of zero-shot labels
  requestedItemId: "", // the item to open in the viewer
  isHistoryNavigation: false, // whether the URL came from Back, Forward or a link

  // Synchronized with localStorage by storage.js.
  mode: "label",
  prompts: { labels: [], template: "" }, // as last applied; the form may hold other values
  namedClasses: [], // {collection, label}: the server does not know a class that has no images
  approved: [], // the examples that the user has confirmed in Review

  queryImages: {},
  results: null,
  duplicates: null,
  trash: null,
  selectedIds: [],
  viewerItemId: "", // follows `requestedItemId` once unsaved edits are resolved
  viewerList: null, // the tile list that the viewer's arrow buttons step through

  image: null, // the input of Classify, Read and Teach; see gallery/files.js
  cameraStream: null,
  processedImage: null, // the last image that was classified or read
  prediction: null,
  savedImage: null, // {image, item}: the gallery item that holds `image`, if any
  savingImage: null, // the image whose upload is in progress
  similarScope: null, // the collection that the user has selected for "Most similar"
  similarItems: null,
  report: null, // of the classifier being edited

  ocrFiles: [], // see read/ocr-files.js
  ocrRevision: 0, // incremented when there are pages to read
  pattern: "", // the `pattern` option of /read
  page: 1, // of `image`, counting from 1
  highlightedNumberId: null,
};

const watchers = [];
let changedKeys = new Set();

const areEqualArrays = (a, b) =>
  Array.isArray(a) &&
  Array.isArray(b) &&
  a.length === b.length &&
  a.every((element, index) => element === b[index]);

export function updateState(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (state[key] === value || areEqualArrays(state[key], value)) continue;
    state[key] = value;
    if (!changedKeys.size) queueMicrotask(runWatchers);
    changedKeys.add(key);
  }
}

// Calls `callback` once `state.model` has loaded, and again whenever one of `keys` changes.
export function watchState(keys, callback) {
  watchers.push({ keys: ["model", ...keys], callback });
}

// Calls `callback` after the watchers have rendered the preceding `updateState` calls.
export const runAfterRender = (callback) => queueMicrotask(callback);

export const incrementState = (key) => updateState({ [key]: state[key] + 1 });
export const invalidateGallery = () => incrementState("galleryRevision");

function runWatchers() {
  const triggered = watchers.filter(({ keys }) => keys.some((key) => changedKeys.has(key)));
  changedKeys = new Set();
  if (!state.model) return;
  for (const { callback } of triggered) callback();
}
