// Converts the text typed for a metadata field to a typed value, and prompts if it is ambiguous.

import { sendWithTimeout } from "../core/api.js";
import { parseDecimals } from "../core/decimals.js";
import { promptChoice } from "../core/dialogs.js";
import { DATE_FIELD, getCommonValues, getField } from "../search/fields.js";

const MAX_EXACT_DIGITS = 15; // of a double
const MAX_DATE_LENGTH = 64;
const ISO_DATE = /^[12]\d{3}-(0[1-9]|1[0-2])(-\d\d([T ].+)?)?$/;

const isIsoDate = (value) => ISO_DATE.test(value);

function parseNumbers(text) {
  if (text.replace(/\D/g, "").length > MAX_EXACT_DIGITS) return [];
  return [...new Set(parseDecimals(text).map(Number))];
}

// Returns the ISO 8601 dates that `text` can denote, from the parser of --metadata tables.
async function parseDates(text) {
  if (!/\d/.test(text) || text.length > MAX_DATE_LENGTH) return [];
  return (await sendWithTimeout({ path: "/dates", params: { text } })).dates;
}

// `candidates` are [button text, value] pairs. Resolves to null if the user cancels.
async function promptForValue(text, explanation, candidates) {
  const values = new Map(candidates);
  const title = `How should “${text}” be stored?`;
  const choice = await promptChoice({ title, text: explanation, buttons: [...values.keys()] });
  return values.get(choice) ?? null;
}

function promptForNumber(key, text, numbers) {
  const candidates = [...numbers.map((number) => [`The number ${number}`, number]), ["Text", text]];
  return promptForValue(text, `Filters such as “${key} at most 20” need a number.`, candidates);
}

// The API accepts only a date for DATE_FIELD. Any other field can hold the text instead.
function promptForDate(key, text, dates) {
  const format = new Intl.DateTimeFormat([], { dateStyle: "long", timeZone: "UTC" });
  const candidates = dates.map((date) => [format.format(new Date(date.slice(0, 10))), date]);
  if (key !== DATE_FIELD) candidates.push(["Text", text]);
  const explanation = dates.length
    ? "It can begin with the month or with the day."
    : `“${text}” is not a valid date. Write it like 2024-03-15.`;
  if (!candidates.length) throw new Error(explanation);
  return promptForValue(text, explanation, candidates);
}

function isDateField(key, storedValue) {
  const values = getCommonValues(key);
  const isMostlyDates = values.filter(isIsoDate).length > values.length / 2;
  return key === DATE_FIELD || isIsoDate(storedValue) || isMostlyDates;
}

// A field keeps its type: that of `storedValue`, or else the one that it has in other items.
// Resolves to null if the user cancels a prompt.
export async function parseFieldValue(key, text, storedValue) {
  const types = getField(key)?.types ?? [];
  const isList = storedValue === undefined ? types.includes("list") : Array.isArray(storedValue);
  if (isList || key === "tags") {
    return text
      .split(",")
      .map((element) => element.trim())
      .filter(Boolean);
  }
  if (["true", "false"].includes(text) && typeof storedValue !== "string") return text === "true";

  const isNumberField = typeof storedValue === "number" || types.includes("number");
  const isTextField = typeof storedValue === "string" || types.includes("text");
  const numbers = parseNumbers(text);
  const isNewNonNumericField = !isNumberField && !isTextField && !numbers.length;
  if (text && (isDateField(key, storedValue) || isNewNonNumericField)) {
    const dates = await parseDates(text.trim());
    if (dates.length === 1) return dates[0];
    if (dates.length || isDateField(key, storedValue)) return promptForDate(key, text, dates);
  }

  if (isNumberField) return numbers.length === 1 ? numbers[0] : promptForNumber(key, text, numbers);
  const isIdentifier = isTextField && /^\d+$/.test(text);
  if (!numbers.length || isIdentifier) return text;
  const isCanonicalNumber = !isTextField && numbers.length === 1 && String(numbers[0]) === text;
  return isCanonicalNumber ? numbers[0] : promptForNumber(key, text, numbers);
}
