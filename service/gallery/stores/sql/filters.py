"""Compiles a Filter to SQL. Every key and value is a bound parameter."""

from collections.abc import Collection

from service.gallery.domain.filters import And, Compare, Condition, Exists, Filter, In, Not, Or

# The expression for each value type in a row of gallery_fields.
VALUE_EXPRESSIONS = {
    "text": "as_text",
    "not a date": "as_text",
    "number": "as_number",
    "boolean": "as_boolean",
    "year": "substr(as_date, 1, 4)",
    "month": "substr(as_date, 1, 7)",
    "day": "as_date",
}


def build_type_condition(value_type: str) -> str:
    """Return an index-friendly condition that a gallery_fields row has `value_type`."""
    if value_type in ("number", "boolean"):
        return f"as_text IS NULL AND as_{value_type} NOTNULL"
    if value_type == "not a date":
        return "as_text NOTNULL AND as_date IS NULL"
    return "as_text NOTNULL" if value_type == "text" else "as_date NOTNULL"


def compile_filter(item_filter: Filter, field_template: str) -> tuple[str, list[object]]:
    """Return a condition on `gallery_items AS item`, and its parameter values.

    `field_template` is SQL that tests whether the item has a field row that satisfies its `{}`.
    """
    values: list[object] = []

    def bind(value: object) -> str:
        values.append(value)
        return "?"

    def compile_in(column: str, choices: Collection[object]) -> str:
        return f"{column} IN ({', '.join(map(bind, choices))})"

    def compile(condition: Condition) -> str:
        match condition:
            case Not(inner):
                return f"NOT ({compile(inner)})"
            case And(parts):
                return f"({' AND '.join(map(compile, parts))})"
            case Or(parts):
                return f"({' OR '.join(map(compile, parts)) or 'false'})"
        clauses = [f"key = {bind(condition.key)}"]
        if not isinstance(condition, Exists):
            clauses.append(build_type_condition(condition.value_type))
        match condition:
            case In(_, value_type, choices):
                clauses.append(compile_in(VALUE_EXPRESSIONS[value_type], choices))
            case Compare(_, _, "prefix", str(prefix)):
                clauses.append(f"as_text >= {bind(prefix)}")
                clauses.append(f"substr(as_text, 1, {len(prefix)}) = {bind(prefix)}")
            case Compare(_, value_type, operator, value):
                clauses.append(f"{VALUE_EXPRESSIONS[value_type]} {operator} {bind(value)}")
        return field_template.format(" AND ".join(clauses))

    names = {"label": item_filter.labels, "collection": item_filter.collections}
    parts = [compile_in(column, choices) for column, choices in names.items() if choices]
    if item_filter.where:
        parts.append(compile(item_filter.where))
    return " AND ".join(parts) or "true", values
