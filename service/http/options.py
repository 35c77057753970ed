"""Collects a route's options from the query and the body, and validates them."""

from difflib import SequenceMatcher
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError

from model.utils.printable import to_printable
from service.errors import OptionError
from service.settings import Limits

Values = dict[str, Any]


class OptionSchema:
    """Rejects unknown options, unless the model's config has `extra="ignore"` or `"allow"`."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        self._names = list(fields)
        self._list_names = {name for name in fields if get_origin(fields[name].annotation) is list}
        self._is_strict = model.model_config.get("extra", "forbid") == "forbid"

    def check_name(self, name: str) -> None:
        if self._is_strict and name not in self._names:
            raise self._make_unknown_option_error(name)

    def add(self, values: Values, name: str, value: Any) -> None:
        """Store an option in `values`. A list option may be repeated."""
        self.check_name(name)
        if name in self._list_names:
            values.setdefault(name, []).extend(value if isinstance(value, list) else [value])
        elif values.setdefault(name, value) != value and name in self._names:
            message = f"`{name}` is given more than once, and takes one value. Keep one."
            raise OptionError("repeated_option", name, message)

    def validate(self, values: Values, limits: Limits) -> BaseModel:
        try:
            return self._model.model_validate(values, context=limits)
        except ValidationError as error:
            first_error = error.errors(include_input=False)[0]
        # Report a field of a JSON body without the "body" prefix.
        name = next(
            (to_printable(str(part)[:64]) for part in first_error["loc"] if part != "body"), "body"
        )
        if first_error["type"] == "missing":
            raise OptionError("missing_option", name, f"`{name}` is required. See /docs.")
        cause = first_error["msg"].removeprefix("Value error, ")
        raise OptionError("bad_option", name, f"Bad `{name}`: {cause}.")

    def _make_unknown_option_error(self, name: str) -> OptionError:
        name = to_printable(name[:64])

        def score_similarity(known_name: str) -> tuple[bool, float]:
            is_word_match = known_name in name.lower().split("_")  # `top_k` suggests `k`
            return is_word_match, SequenceMatcher(None, name, known_name).ratio()

        if not self._names:
            hint = "It takes no options."
        else:
            nearest_name = max(self._names, key=score_similarity)
            option_list = ", ".join(f"`{known_name}`" for known_name in self._names)
            hint = f"The nearest is `{nearest_name}`. It takes {option_list}."
        if "metadata" in self._names:
            hint += " Fields of your own go in `metadata`."
        return OptionError("unknown_option", name, f"This route has no option `{name}`. {hint}")
