// Parses numbers that the user types, with either a decimal point or a decimal comma.

// "007" matches neither notation, because a leading zero marks an identifier.
const NOTATIONS = [
  { decimal: ".", grouping: ",", pattern: /^-?(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)?(\.\d+)?$/ },
  { decimal: ",", grouping: ".", pattern: /^-?(0|[1-9]\d*|[1-9]\d{0,2}(\.\d{3})+)?(,\d+)?$/ },
];

// Returns each plain decimal string that `text` can denote: ["19.90"] for "19,90 €", and
// ["1299", "1.299"] for "1,299". `decimalSeparators` restricts the notations that are tried.
export function parseDecimals(text, decimalSeparators = [".", ","]) {
  const compactText = text.replace(/[\s'’\p{Sc}]/gu, "").replace("−", "-");
  if (!/\d/.test(compactText)) return [];
  const decimals = NOTATIONS.filter(
    ({ decimal, pattern }) => decimalSeparators.includes(decimal) && pattern.test(compactText),
  ).map(({ decimal, grouping }) => compactText.replaceAll(grouping, "").replace(decimal, "."));
  return [...new Set(decimals)];
}
