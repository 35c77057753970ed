// Runs writes to the gallery: shows progress, reports the server's results, and records the undo.
//
// An operation is an object with:
//   verb                     completes "Could not …"
//   describeTargets(targets) returns a noun phrase, such as "3 images"
//   apply(target, signal)    sends the requests for one target. Resolves to null if the responses
//                            show that nothing changed, and otherwise to a result. A result's
//                            `undo()` follows the same contract
//   describeResult(subject, results)  returns the notice for the targets that changed
//   describeNoChange(subject)         returns the notice for the other targets
//   describeUndo, describeNoUndo      optional: the same two notices for the undo
//   isIrreversible           optional: results have no `undo`
//   isAbortable              optional: `apply` passes `signal` on, so Stop works for one target too
//   retry, errorKey          optional: replace the "Try again" action, and name the error notice

import { runConcurrently } from "./api.js";
import { confirmUnloadIf, createElement } from "./dom.js";
import { RequestError } from "./errors.js";
import { joinParts } from "./format.js";
import { retryFailedLoads } from "./loader.js";
import { showError, showNotice } from "./notices.js";
import { invalidateGallery } from "./state.js";
import { addHistoryEntry, getUndoActions, replaceHistoryEntry } from "./undo-history.js";

const STALL_TIMEOUT_MS = 20_000;
const MAX_LISTED_FAILURES = 200;
let runningCount = 0;

// Returns {advance, close}.
function showProgress(text, total, onStop) {
  const bar = createElement("progress", { max: total, value: 0, ariaLabel: "Progress" });
  const counter = createElement("span", { ariaHidden: "true" });
  const notice = showNotice({
    text,
    kind: "progress",
    details: createElement("div", { className: "progress", hidden: total === 1 }, bar, counter),
    actions: onStop ? { Stop: onStop } : {},
  });
  let stallTimer;

  function advance(step = 1) {
    bar.value += step;
    counter.textContent = `${bar.value.toLocaleString()} of ${total.toLocaleString()}`;
    clearTimeout(stallTimer);
    stallTimer = setTimeout(() => counter.append(". The server is slow."), STALL_TIMEOUT_MS);
  }

  advance(0);
  return { advance, close: () => notice.remove() };
}

// Resolves to {results, unchanged, errors}; `results` and `errors` are maps keyed by target.
// Once the server is unreachable or the user has stopped, the remaining targets fail unsent.
async function applyToTargets(operation, targets) {
  const outcome = { results: new Map(), unchanged: [], errors: new Map() };
  const controller = new AbortController();
  const stop = () => controller.abort(new RequestError("stopped", "You stopped it.", true));
  const text = `Working on ${operation.describeTargets(targets)}…`;
  const canStop = targets.length > 1 || operation.isAbortable;
  const progress = showProgress(text, targets.length, canStop && stop);

  async function applyToTarget(target) {
    try {
      controller.signal.throwIfAborted();
      const result = await operation.apply(target, controller.signal);
      if (result) outcome.results.set(target, result);
      else outcome.unchanged.push(target);
    } catch (error) {
      outcome.errors.set(target, error);
      if (error.code === "unreachable") controller.abort(error);
    }
    progress.advance();
  }

  runningCount += 1;
  await runConcurrently(targets, applyToTarget);
  runningCount -= 1;
  progress.close();
  invalidateGallery();
  return outcome;
}

function describeOutcome(operation, { results, unchanged }) {
  const { describeTargets, describeResult, describeNoChange } = operation;
  const sentences = [
    results.size && describeResult(describeTargets([...results.keys()]), [...results.values()]),
    unchanged.length && describeNoChange(describeTargets(unchanged)),
  ];
  return joinParts(sentences, " ");
}

function createFailureList({ describeTargets }, errors) {
  const lines = [...errors]
    .slice(0, MAX_LISTED_FAILURES)
    .map(([target, { message }]) => `${describeTargets([target])}: ${message}`);
  const omittedCount = errors.size - lines.length;
  if (omittedCount) lines.push(`and ${omittedCount.toLocaleString()} more`);
  const listItems = lines.map((line) => createElement("li", {}, line));
  return createElement("ul", { className: "failures" }, ...listItems);
}

function reportErrors(operation, errors, retryTargets) {
  const targets = [...errors.keys()];
  const retryable = targets.filter((target) => errors.get(target).isRetryable);
  const messages = new Set([...errors.values()].map(({ message }) => message));
  const summary = `Could not ${operation.verb} ${operation.describeTargets(targets)}.`;
  const retry = () => {
    retryFailedLoads();
    (operation.retry ?? retryTargets)(retryable);
  };
  showError(messages.size === 1 ? [summary, ...messages].join(" ") : summary, {
    key: operation.errorKey,
    actions: retryable.length ? { "Try again": retry } : {},
    details: targets.length > 1 ? createFailureList(operation, errors) : "",
  });
}

// `results` maps each target that `operation` changed to its result.
async function undoOperation(operation, results, targets = [...results.keys()]) {
  const inverse = {
    verb: "undo the change to",
    describeTargets: operation.describeTargets,
    apply: (target) => results.get(target).undo(),
    describeResult: operation.describeUndo ?? ((subject) => `Restored ${subject}.`),
    describeNoChange:
      operation.describeNoUndo ?? ((subject) => `Skipped ${subject}: changed elsewhere.`),
  };
  const outcome = await applyToTargets(inverse, targets);
  const text = describeOutcome(inverse, outcome);
  if (text) showNotice({ text });
  if (!outcome.errors.size) return;
  reportErrors(inverse, outcome.errors, (failed) => undoOperation(operation, results, failed));
}

// Applies `operation` to each of `targets`. Resolves to whether none failed.
export async function runOperation(operation, targets) {
  const pendingOutcome = applyToTargets(operation, targets);

  async function undo() {
    const { results } = await pendingOutcome;
    if (results.size) await undoOperation(operation, new Map([...results].reverse()));
  }

  // Added before the responses arrive, so that an early Ctrl-Z undoes this and not an older entry.
  const pendingEntry = {
    description: `Changing ${operation.describeTargets(targets)}.`,
    undo: operation.isIrreversible ? null : undo,
  };
  addHistoryEntry(pendingEntry);

  const outcome = await pendingOutcome;
  const entry = { ...pendingEntry, description: describeOutcome(operation, outcome) };
  replaceHistoryEntry(pendingEntry, ...(outcome.results.size ? [entry] : []));
  if (entry.description) showNotice({ text: entry.description, actions: getUndoActions(entry) });
  if (outcome.errors.size) {
    reportErrors(operation, outcome.errors, (failed) => runOperation(operation, failed));
  }
  return !outcome.errors.size;
}

confirmUnloadIf(() => runningCount > 0);
