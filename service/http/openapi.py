"""Builds the OpenAPI description of a route's request and error responses."""

import re
from typing import Any, Literal

from pydantic import BaseModel

from service.http.schemas import Failure

BodyType = Literal[
    "nothing",
    "image",
    "optional image",
    "images",
    "images or texts",
    "json",
    "query and json",
    "zip",
]

FILE = {"type": "string", "format": "binary", "description": "Any ordinary image file."}
BASE64 = {"type": "string", "description": "An image as a data URI, or as bare base64."}


def describe_request(path: str, options: type[BaseModel], body_type: BodyType) -> dict[str, Any]:
    schema = _inline_references(options.model_json_schema())
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)", path)
    ]
    if body_type == "json":
        return {"parameters": parameters, "requestBody": _describe_json_body(schema)}
    body_schema = schema["properties"].pop("body", None)
    for name, field in schema["properties"].items():
        # A query string cannot express null: None means that the option was omitted.
        field_schema = field.pop("anyOf", [{}])[0] | {
            k: v for k, v in field.items() if v is not None
        }
        schema["properties"][name] = field_schema
        parameters.append(
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "description": field_schema.get("description", ""),
                "schema": field_schema,
            }
        )
    if body_type == "nothing":
        return {"parameters": parameters}
    if body_type == "zip":
        archive = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
        return {"parameters": parameters, "requestBody": {"required": True, "content": archive}}
    if body_type == "query and json":
        return {"parameters": parameters, "requestBody": _describe_json_body(body_schema)}
    is_batch = body_type.startswith("images")
    file, image = (
        {"type": "array", "items": child} if is_batch else child for child in (FILE, BASE64)
    )
    form_schema: dict[str, Any] = {"type": "object", "properties": {"file": file}}
    json_schema: dict[str, Any] = {"type": "object", "properties": {"image": image}}
    if body_type in ("image", "images"):
        form_schema["required"], json_schema["required"] = ["file"], ["image"]
    json_schema["properties"] |= schema["properties"]
    content = {
        "multipart/form-data": {"schema": form_schema},
        "application/octet-stream": {"schema": FILE},
        "application/json": {"schema": json_schema},
    }
    if body_type == "images or texts":  # /docs would send its example text along with a file
        json_schema["example"] = {"text": ["a handwritten seven"]}
        parameters = []
    body = {"required": body_type != "optional image", "content": content}
    return {"parameters": parameters, "requestBody": body}


def _describe_json_body(schema: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": {"application/json": {"schema": schema}}}


def _inline_references(schema: dict[str, Any]) -> dict[str, Any]:
    """Inline nested models, since OpenAPI would not resolve pydantic's `$defs`."""
    definitions = schema.pop("$defs", {})

    def expand(node: Any, ancestors: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(child, ancestors) for child in node]
        if not isinstance(node, dict):
            return node
        if name := node.get("$ref", "").rpartition("/")[2]:
            return {} if name in ancestors else expand(definitions[name], (*ancestors, name))
        return {key: expand(value, ancestors) for key, value in node.items()}

    return dict(expand(schema, ()))


def describe_responses(
    status: int, response_model: type[BaseModel] | str | None
) -> dict[int | str, dict[str, Any]]:
    def describe_failure(description: str) -> dict[str, Any]:
        schema = {"$ref": "#/components/schemas/Failure"}
        if isinstance(response_model, type):
            return {"description": description, "model": Failure}
        return {"description": description, "content": {"application/json": {"schema": schema}}}

    responses: dict[int | str, dict[str, Any]] = {
        "4XX": describe_failure(
            "401 or 403: not allowed. 413: too large. 422: bad input. 429: overload."
        ),
        "5XX": describe_failure("The engine or the gallery's store failed."),
    }
    if isinstance(response_model, str):
        responses[status] = {"content": {response_model: {}}}
    return responses
