// Metadata conditions. Each is {field, operator, value}, with the strings that the user entered.

import { state } from "../core/state.js";

export const OPERATORS = {
  is: "$eq",
  "is not": "$ne",
  "starts with": "$prefix",
  "at least": "$gte",
  "at most": "$lte",
};
const SERIALIZED_CONDITION = new RegExp(
  `^(?<field>.+?):(?<operator>${Object.keys(OPERATORS).join("|")}):(?<value>.*)$`,
  "s",
);

const serializeCondition = ({ field, operator, value }) => `${field}:${operator}:${value}`;

export const describeCondition = ({ field, operator, value }) => `${field} ${operator} ${value}`;
export const isNumeric = (text) => text.trim() !== "" && Number.isFinite(Number(text));
export const getConditions = () =>
  state.where.map((text) => SERIALIZED_CONDITION.exec(text)?.groups).filter(Boolean);

// Returns `state.where` without the condition `remove` and with `add`. Both are optional.
export function editConditions({ add, remove }) {
  const where = new Set(state.where);
  if (remove) where.delete(serializeCondition(remove));
  if (add) where.add(serializeCondition(add));
  return [...where];
}

const combineClauses = (operator, clauses) =>
  clauses.length === 1 ? clauses[0] : { [operator]: clauses };

// The user gives no type, so "2023" is compared both as a string and as a number.
function compileCondition({ field, operator, value }) {
  const operands = [value];
  const isBoolean = ["true", "false"].includes(value);
  if (operator !== "starts with" && isNumeric(value)) operands.push(Number(value));
  if (operator.startsWith("is") && isBoolean) operands.push(value === "true");
  const clauses = operands.map((operand) => ({ [field]: { [OPERATORS[operator]]: operand } }));
  return combineClauses(operator === "is not" ? "$and" : "$or", clauses);
}

// Returns the API's `where` option for all conditions, or "" if there are none.
export function buildWhereJson() {
  const clauses = getConditions().map(compileCondition);
  return clauses.length ? JSON.stringify(combineClauses("$and", clauses)) : "";
}
