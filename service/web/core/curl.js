// Renders a request as a curl command, quoted for a POSIX shell.

import { buildUrl, toParamPairs } from "./api.js";
import { getApiKey } from "./auth.js";
import { $, cloneTemplate, createElement } from "./dom.js";
import { state } from "./state.js";

export const quoteForShell = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

// curl parses ; , and " in a file name after -F, unless the name is in double quotes.
const quoteForCurl = (name) =>
  /^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`;

// An image that is not on disk, such as a drawing, is piped to curl from `base64`.
function formatCommand(request, base64) {
  const words = ["curl", quoteForShell(buildUrl(request))];
  const keyVariable = state.model.read_only ? "CLIPSERVE_READ_KEY" : "CLIPSERVE_API_KEY";
  if (getApiKey()) words.push(`-H "Authorization: Bearer $${keyVariable}"`);
  if (!request.image) return words.join(" ");
  const { isOnDisk, name } = request.image;
  words.push("-F", quoteForShell(`file=@${isOnDisk ? quoteForCurl(name) : "-"}`));
  for (const pair of toParamPairs(request.params)) {
    words.push("--form-string", quoteForShell(pair.join("=")));
  }
  return (isOnDisk ? "" : `echo ${base64} | base64 -d | `) + words.join(" ");
}

function encodeBase64(blob) {
  const reader = new FileReader();
  reader.readAsDataURL(blob);
  return new Promise((resolve) => (reader.onload = () => resolve(reader.result.split(",").at(-1))));
}

async function copyToClipboard(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // `navigator.clipboard` exists only in secure contexts, so not over HTTP from another host.
  const textarea = createElement("textarea", { value: text, className: "transparent" });
  document.body.append(textarea);
  textarea.select();
  document.execCommand("copy");
  textarea.remove();
}

// Appends a command box to `selector`. Returns a function that shows a request, or null, in it.
export function createCommandBox(selector) {
  const box = $(selector).appendChild(cloneTemplate("#command-template"));
  const copyButton = $("button", box);
  return (request) => {
    copyButton.textContent = "Copy";
    copyButton.disabled = !request;
    $("pre", box).textContent = request
      ? formatCommand(request, "…")
      : "# The command for your request appears here.";
    copyButton.onclick = async () => {
      const { image } = request;
      const base64 = image && !image.isOnDisk && (await encodeBase64(image.blob));
      await copyToClipboard(formatCommand(request, base64));
      copyButton.textContent = "Copied";
    };
  };
}
