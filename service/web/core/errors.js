// Rewrites the API's error messages, which address programmers, for users of the web UI.

export const READ_ONLY_MESSAGE = "This key can search and classify, but it cannot change anything.";

const ASK_OPERATOR = "Whoever runs the server can allow it.";
const MESSAGES_BY_CODE = {
  bad_pattern:
    "The pattern is not a supported regular expression. For amounts, try \\d+[.,]\\d\\d.",
  bad_region: "That region is outside the image. Drag another.",
  bad_template: "The template needs one {} where the label goes, as in “a photo of a {}”.",
  cross_origin: `This server rejects requests from a page at this address. ${ASK_OPERATOR}`,
  disk_full: "The gallery’s disk is full. Nothing was lost. Empty the trash, or free some space.",
  empty_image: "The file is empty. Choose another.",
  examples_pending: "The classifier is still processing its images. Try again in a moment.",
  gallery_unavailable: "The gallery cannot be reached just now. Try again in a moment.",
  gone: "The copy to keep was deleted elsewhere, so the others were left as they are.",
  missing_image: "The file is empty. Choose another.",
  name_taken: "A collection already has that name. Choose another.",
  no_examples: "This classifier has no labelled images yet. Add some in Teach.",
  not_found: "That image is no longer in the gallery. It was deleted elsewhere.",
  pending: "That image is not searchable yet. Try again in a moment.",
  read_only: "“samples” is the model’s own collection, which cannot be changed. Choose another.",
  read_only_key: READ_ONLY_MESSAGE,
  remote_client: `This server accepts requests only from its own machine. ${ASK_OPERATOR}`,
  text_too_long: "That text is too long. Shorten it.",
  too_many_texts: "There are too many labels. Use fewer.",
  unknown_host: `This server rejects requests to this address. ${ASK_OPERATOR}`,
};

// The UI's names for the API options that carry user input.
const OPTION_NAMES = { metadata: "field", q: "search", text: "search", where: "filter" };
const BAD_OPTION_PREFIX = /^Bad `(\w+)`: (String\b)?/;
// Matches an option, an environment variable, a route or a command-line flag.
const API_REFERENCE = /`|CLIPSERVE_|\b(GET|POST|PATCH|DELETE) \/|\s\/[a-z]|\s--[a-z]/;

function removeApiReferences(message) {
  const replacePrefix = (_, option, typeName) =>
    `That ${OPTION_NAMES[option] ?? option} cannot be used: ${typeName ? "it" : ""}`;
  const sentences = message.replace(BAD_OPTION_PREFIX, replacePrefix).split(/(?<=\.) /);
  const plainSentences = sentences.filter((sentence) => !API_REFERENCE.test(sentence));
  return plainSentences.join(" ") || "The server could not do that.";
}

export class RequestError extends Error {
  // `isRetryable` says whether the same request may succeed later.
  constructor(code, message, isRetryable = false) {
    super(MESSAGES_BY_CODE[code] ?? removeApiReferences(message));
    Object.assign(this, { code, isRetryable });
  }
}

// Returns a `catch` handler that yields null for an error with `code`, and rethrows any other.
export const suppressError = (code) => (error) => {
  if (error.code !== code) throw error;
  return null;
};
