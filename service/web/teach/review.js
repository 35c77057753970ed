// The classifier's cross-validation report: its accuracy, the examples that resemble another class
// (`suspects` in the API), and the outliers that resemble no class (`strays`).

import { getCollectionPath, sendRequest } from "../core/api.js";
import { promptOption } from "../core/dialogs.js";
import { $, createButton, createElement, ignoreDoubleClick } from "../core/dom.js";
import { formatPercent, joinParts } from "../core/format.js";
import { renderList } from "../core/lists.js";
import { createLoader } from "../core/loader.js";
import { state, updateState, watchState } from "../core/state.js";
import { recordLocalChange } from "../core/undo-history.js";
import { deleteItems, relabelItems } from "../gallery/edits.js";
import { getItemName } from "../gallery/items.js";
import { describeRequiredModel, needsOtherModel } from "../gallery/required-model.js";
import { createTile } from "../gallery/tiles.js";
import { countClassImages } from "./class-names.js";
import { getOtherClassNames } from "./classes.js";

const WEAKEST_CLASS_COUNT = 3;

createLoader("#review", ["view", "collection", "collections"], async (signal) => {
  if (state.view !== "teach") return;
  const testableCount = [...countClassImages().values()].filter((count) => count > 1).length;
  const hasReport = testableCount > 1 && !needsOtherModel(state.collection);
  const request = { path: `${getCollectionPath(state.collection)}/report` };
  updateState({ report: hasReport ? await sendRequest(request, signal) : null });
});

// The key includes the label, so an approval expires when the example is relabelled.
const getApprovalKey = ({ id, label }) => JSON.stringify([id, label]);

function approveLabel(item) {
  const key = getApprovalKey(item);
  updateState({ approved: [...state.approved, key] });
  recordLocalChange(`Kept ${getItemName(item)} as “${item.label}”.`, () =>
    updateState({ approved: state.approved.filter((other) => other !== key) }),
  );
}

async function promptAndRelabel(item) {
  const title = `Relabel ${getItemName(item)} as`;
  const label = await promptOption(title, getOtherClassNames(item.label), "Relabel");
  if (label) relabelItems([item], label);
}

// A finding is {item, suggested, isOutlier}. An outlier may have no `suggested` label.
function createFindingTile(list, { item, suggested, isOutlier }) {
  const { element, update } = createTile(list, item);
  const name = getItemName(item);
  const addButton = (text, ariaLabel, className, onClick) =>
    element.append(createButton(text, ignoreDoubleClick(onClick), { ariaLabel, className }));
  const explanation = isOutlier
    ? joinParts(["Like no class", suggested && `closest to ${suggested}`], ", ")
    : `Looks like ${suggested}`;
  element.append(createElement("p", { className: "detail muted" }, explanation));
  if (suggested) {
    addButton(
      `Make it ${suggested}`,
      `Relabel ${name} as ${suggested}`,
      "primary requires-write",
      () => relabelItems([item], suggested),
    );
  }
  addButton("Choose class", `Choose a class for ${name}`, "requires-write", () =>
    promptAndRelabel(item),
  );
  addButton("It’s right", `Leave ${name} as ${item.label}`, "", () => approveLabel(item));
  addButton("Delete", `Delete ${name}`, "danger requires-write", () => deleteItems([item]));
  return { element, update: () => update(item) };
}

// Returns the findings of `report` that the user has not approved, one per item.
function getFindings({ suspects = [], strays = [] }) {
  const findingsById = new Map(suspects.map((suspect) => [suspect.item.id, suspect]));
  for (const stray of strays) {
    findingsById.set(stray.item.id, {
      ...findingsById.get(stray.item.id),
      ...stray,
      isOutlier: true,
    });
  }
  const approvedKeys = new Set(state.approved);
  return [...findingsById.values()].filter(({ item }) => !approvedKeys.has(getApprovalKey(item)));
}

function describeReport({ accuracy = null, labels }, suspects, outliers) {
  if (needsOtherModel(state.collection)) return describeRequiredModel();
  if (accuracy === null) return "It starts once two classes have two images each.";
  const weakestClasses = labels
    .filter((entry) => entry.accuracy !== null && entry.accuracy < 1)
    .sort((a, b) => a.accuracy - b.accuracy)
    .slice(0, WEAKEST_CLASS_COUNT)
    .map((entry) => `${entry.label} ${formatPercent(entry.accuracy)}`);
  const sentences = [
    `${formatPercent(accuracy)} of the images are classified correctly when held out.`,
    weakestClasses.length && `Weakest: ${weakestClasses.join(", ")}.`,
    suspects.length && "These may have the wrong label:",
    !suspects.length && !outliers.length && "None looks mislabelled.",
  ];
  return joinParts(sentences, " ");
}

function renderFindings(list, findings) {
  const getKey = ({ item, suggested }) => `${getApprovalKey(item)} ${suggested}`;
  renderList(list, findings, getKey, (finding) => createFindingTile(list, finding));
}

watchState(["report", "approved", "requiredModel"], () => {
  const report = state.report ?? {};
  const findings = getFindings(report);
  const suspects = findings.filter(({ isOutlier }) => !isOutlier);
  const outliers = findings.filter(({ isOutlier }) => isOutlier);
  $("#accuracy").textContent = describeReport(report, suspects, outliers);
  $("#outliers-note").hidden = !outliers.length;
  renderFindings($("#suspects"), suspects);
  renderFindings($("#outliers"), outliers);
});
