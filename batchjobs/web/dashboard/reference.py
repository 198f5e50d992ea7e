"""Reads the OpenAPI document for the page that lists the API."""

from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]


def operations(spec: Schema) -> Iterator[Schema]:
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            status, success = next(iter(operation["responses"].items()))
            body = operation.get("requestBody")
            yield {
                "group": operation["tags"][0],
                "method": method.upper(),
                "path": path,
                "text": operation["description"].replace("`", ""),
                "parameters": {
                    each["name"]: _outline(each["schema"], spec)
                    for each in operation.get("parameters", ())
                },
                "body": body and _outline(_json_of(body), spec, examples=True),
                "status": status,
                "answer": _json_of(success) and _outline(_json_of(success), spec),
            }


def _json_of(message: Schema) -> Any:
    return message.get("content", {}).get("application/json", {}).get("schema")


def _outline(schema: Schema, spec: Schema, *, examples: bool = False) -> Any:
    """A value of the schema's shape, with an example or the name of its type at each leaf."""

    def outline(part: Schema) -> Any:
        return _outline(part, spec, examples=examples)

    if examples and (given := schema.get("examples") or [schema.get("default")])[0] is not None:
        return given[0]
    if "$ref" in schema:
        return outline(spec["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    if "anyOf" in schema:
        first = outline(schema["anyOf"][0])
        return f"{first} or null" if isinstance(first, str) else first
    if "properties" in schema:
        return {name: outline(part) for name, part in schema["properties"].items()}
    if isinstance(schema.get("additionalProperties"), dict):
        return {"…": outline(schema["additionalProperties"])}
    if "items" in schema:
        return [outline(schema["items"])]
    return " | ".join(schema.get("enum", ())) or schema.get("format") or schema.get("type", "any")
