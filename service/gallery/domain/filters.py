"""Item filters and the `where` parser. `compile_filter` and `FilterEvaluator` apply a Filter."""

import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from service.gallery.domain.fields import (
    Scalar,
    ScalarType,
    check_name,
    check_scalar,
    get_scalar_type,
    normalize_nfc,
)

Operator = Literal["<", "<=", ">", ">=", "prefix"]
Period = Literal["year", "month", "day"]  # of a string that is a date
ValueType = ScalarType | Period | Literal["not a date"]  # selects which values of a field to read

MAX_PREDICATES, MAX_VALUES, MAX_DEPTH = 64, 1000, 8
_ORDERINGS: dict[str, Operator] = {"$lt": "<", "$lte": "<=", "$gt": ">", "$gte": ">="}
_OPERATORS = "$eq $ne $lt $lte $gt $gte $in $nin $exists $prefix"
_PERIOD_PATTERN = re.compile(r"\d{4}(-\d\d){0,2}", re.ASCII)
_PERIODS: tuple[Period, ...] = "year", "month", "day"


@dataclass(frozen=True)
class In:
    """The field, or an element of it, equals one of the values."""

    key: str
    value_type: ValueType  # of all `values`; without it, true would equal 1
    values: frozenset[Scalar]


@dataclass(frozen=True)
class Compare:
    """The field, or an element of it, has `value_type` and satisfies the comparison.

    Strings are ordered by code point.
    """

    key: str
    value_type: ValueType
    operator: Operator
    value: Scalar


@dataclass(frozen=True)
class Exists:
    key: str


@dataclass(frozen=True)
class Not:
    condition: "Condition"


@dataclass(frozen=True)
class And:
    conditions: tuple["Condition", ...]


@dataclass(frozen=True)
class Or:
    conditions: tuple["Condition", ...]


Predicate = In | Compare | Exists
Condition = Predicate | Not | And | Or


class TermQuery(NamedTuple):
    """Matches items that have all `required` index terms, and one that starts with `prefix`."""

    required: frozenset[str]
    prefix: str | None = None

    def matches(self, terms: Set[str]) -> bool:
        """Evaluate the query in memory, as the stores' full-text indexes do."""
        has_prefix = self.prefix is None or any(term.startswith(self.prefix) for term in terms)
        return has_prefix and self.required <= terms


class Filter(NamedTuple):
    """Matches items that satisfy every non-empty field. Labels and collections are alternatives."""

    labels: frozenset[str] = frozenset()
    collections: frozenset[str] = frozenset()
    where: Condition | None = None
    terms: TermQuery | None = None

    @property
    def accepts_all(self) -> bool:
        return not (self.labels or self.collections or self.where or self.terms)


class ColumnKey(NamedTuple):
    """Identifies the values that a predicate reads: labels, collections, or a metadata field."""

    value_type: ValueType | Literal["label", "collection", "presence"]
    key: str = ""


def parse_where(where: object) -> Condition | None:
    """Parse a MongoDB-style condition, or return None for {}. Raises ValueError with the cause."""
    if where == {}:
        return None
    condition = _parse_condition(where, MAX_DEPTH)
    predicates = list(_iter_predicates(condition))
    if len(predicates) > MAX_PREDICATES:
        raise ValueError(f"it should contain at most {MAX_PREDICATES} comparisons")
    if (
        sum(len(predicate.values) for predicate in predicates if isinstance(predicate, In))
        > MAX_VALUES
    ):
        raise ValueError(f"it should contain at most {MAX_VALUES:,} values")
    return _map_predicates(condition, _expand_date_periods)


def mask_field(condition: Condition, key: str) -> Condition:
    """Return `condition` as it would evaluate if no item had the field `key`."""
    return _map_predicates(
        condition, lambda predicate: Or(()) if predicate.key == key else predicate
    )


def _parse_condition(where: object, remaining_depth: int) -> Condition:
    if not isinstance(where, dict) or not where:
        raise ValueError('a condition should be a JSON object, such as {"brand": "acme"}')
    if not remaining_depth:
        raise ValueError(f"it should be nested at most {MAX_DEPTH} deep")
    _check_length(where, MAX_PREDICATES)
    conditions: list[Condition] = []
    for key, value in where.items():
        if key in ("$and", "$or"):
            if not isinstance(value, list) or not value:
                raise ValueError(f"{key} takes a list of one or more conditions")
            _check_length(value, MAX_PREDICATES)
            children = tuple(_parse_condition(child, remaining_depth - 1) for child in value)
            conditions.append(And(children) if key == "$and" else Or(children))
        elif check_name(key).startswith("$"):
            raise ValueError(f"{key!r} is not a field name, $and or $or")
        elif isinstance(value, dict) and value:
            conditions += [
                _parse_predicate(normalize_nfc(key), *predicate) for predicate in value.items()
            ]
        else:
            conditions.append(_parse_predicate(normalize_nfc(key), "$eq", value))
    return conditions[0] if len(conditions) == 1 else And(tuple(conditions))


def _parse_predicate(key: str, operator: str, operand: object) -> Condition:
    match operator, operand:
        case "$eq", str() | int() | float():
            return build_in_condition(key, [operand])
        case "$ne", str() | int() | float():
            return Not(build_in_condition(key, [operand]))
        case "$eq" | "$ne", _:
            expected = "a string, a number or a boolean. See also $in and $exists"
        case "$in" | "$nin", list() if all(
            isinstance(element, str | int | float) for element in operand
        ):
            _check_length(operand, MAX_VALUES)
            condition = build_in_condition(key, operand)
            return condition if operator == "$in" else Not(condition)
        case "$in" | "$nin", _:
            expected = "a list of strings, numbers or booleans"
        case "$exists", bool():
            return Exists(key) if operand else Not(Exists(key))
        case "$exists", _:
            expected = "true or false"
        case "$prefix", str():
            return Compare(key, "text", "prefix", _normalize_operand(operand))
        case "$prefix", _:
            expected = "a string"
        case _ if operator not in _ORDERINGS:
            raise ValueError(
                f"{operator[:64]!r} is not an operator. The operators are {_OPERATORS}"
            )
        case _, str() | int() | float() if not isinstance(operand, bool):
            return Compare(
                key, get_scalar_type(operand), _ORDERINGS[operator], _normalize_operand(operand)
            )
        case _:
            expected = "a string or a number"
    raise ValueError(f"{operator} of {key!r} takes {expected}")


def build_in_condition(key: str, values: list[Scalar]) -> Condition:
    values_by_type: dict[ScalarType, set[Scalar]] = {}
    for value in values:
        values_by_type.setdefault(get_scalar_type(value), set()).add(_normalize_operand(value))
    predicates = tuple(
        In(key, value_type, frozenset(typed_values))
        for value_type, typed_values in values_by_type.items()
    )
    return predicates[0] if len(predicates) == 1 else Or(predicates)


def _normalize_operand(value: Scalar) -> Scalar:
    return check_scalar(normalize_nfc(value) if isinstance(value, str) else value)


def _expand_date_periods(predicate: Predicate) -> Condition:
    """Make a year, month or day operand cover its entire period when compared with a date.

    As strings, a period's dates sort directly after its name, so `<` and `>=` need no change.
    """
    match predicate:
        case In(key, "text", values):
            return (
                Or((predicate, *period_predicates))
                if (period_predicates := _build_period_predicates(key, values))
                else predicate
            )
        case Compare(key, "text", "<=", value) if period_predicates := _build_period_predicates(
            key, frozenset([value])
        ):
            return Or((predicate, *period_predicates))
        case Compare(key, "text", ">", value) if period_predicates := _build_period_predicates(
            key, frozenset([value])
        ):
            (period,) = period_predicates
            return Or(
                (
                    replace(predicate, value_type="not a date"),
                    replace(predicate, value_type=period.value_type),
                )
            )
    return predicate


def _build_period_predicates(key: str, values: frozenset[Scalar]) -> list[In]:
    """Return predicates for the dates within each of `values` that names a period."""
    by_period: dict[Period, set[Scalar]] = {}
    for name in filter(_PERIOD_PATTERN.fullmatch, map(str, values)):
        by_period.setdefault(_PERIODS[name.count("-")], set()).add(name)
    return [In(key, period, frozenset(names)) for period, names in by_period.items()]


def _map_predicates(condition: Condition, transform: Callable[[Predicate], Condition]) -> Condition:
    match condition:
        case Not(inner):
            return Not(_map_predicates(inner, transform))
        case And(parts) | Or(parts):
            return type(condition)(tuple(_map_predicates(child, transform) for child in parts))
    return transform(condition)


def _check_length(children: list[object] | dict[str, object], limit: int) -> None:
    if len(children) > limit:
        raise ValueError(f"a list or an object in it should have at most {limit:,} entries")


def _iter_predicates(condition: Condition) -> Iterator[Predicate]:
    match condition:
        case Not(inner):
            yield from _iter_predicates(inner)
        case And(parts) | Or(parts) if parts:
            for child in parts:
                yield from _iter_predicates(child)
        case And() | Or():
            yield Exists("")  # an empty $in counts towards the limit too
        case _:
            yield condition
