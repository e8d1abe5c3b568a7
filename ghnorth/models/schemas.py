"""JSON Schema transformations for clients and servers that support only part of the standard."""

from typing import Any

Schema = dict[str, Any]
_NESTING_KEYWORDS = {"properties", "additionalProperties", "items", "anyOf", "oneOf", "allOf"}


def inline_references(schema: Schema) -> Schema:
    """Replace each `$ref` with its definition. A recursive reference becomes any object."""
    definitions = {
        f"#/{section}/{name}": definition
        for section in ("$defs", "definitions")
        for name, definition in schema.get(section, {}).items()
    }

    def expand_node(node: Any, ancestors: tuple[str, ...]) -> Any:
        match node:
            case {"$ref": str(reference), **siblings} if reference in definitions:
                if reference in ancestors:
                    return {"type": "object"}
                return expand_node(definitions[reference] | siblings, (*ancestors, reference))
            case dict():
                return {key: expand_node(value, ancestors) for key, value in node.items()}
            case list():
                return [expand_node(item, ancestors) for item in node]
        return node

    return {
        key: expand_node(v, ()) for key, v in schema.items() if key not in ("$defs", "definitions")
    }


def has_nested_properties(schema: Schema) -> bool:
    """Whether any property of the object `schema` is more than one scalar type."""
    properties = inline_references(schema).get("properties", {}).values()
    return any(isinstance(field, dict) and _NESTING_KEYWORDS & field.keys() for field in properties)


def merge_alternatives(schema: Schema) -> Schema:
    """Replace a root `anyOf` of objects with one object, in which every property is optional."""
    if "anyOf" not in schema:
        return schema
    properties = {key: v for option in schema["anyOf"] for key, v in option["properties"].items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}
