"""The parser for model replies.

An unambiguous reply is accepted in any markup. An ambiguous one raises ParseError.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from ghnorth.inputs.validation import format_validation_error
from ghnorth.messages import Completion, ToolCall, ToolSchema
from ghnorth.models.json_actions import parse_json_calls
from ghnorth.trace import to_json_value

THINKING_START_TAG = (
    r"<(?:seed:)?(?:think|thinking|thought)>|\[THINK\]|<\|channel>|<\|START_THINKING\|>"
)
THINKING_END_TAG = (
    r"</(?:seed:)?(?:think|thinking|thought)>|\[/THINK\]|<channel\|>|<\|END_THINKING\|>"
)
THINKING_BLOCK = re.compile(rf"(?:{THINKING_START_TAG}).*?(?:{THINKING_END_TAG}|\Z)", re.DOTALL)
THINKING_WITHOUT_START_TAG = re.compile(
    rf"\A.*(?:{THINKING_END_TAG}|<\|channel\|>final<\|message\|>)", re.DOTALL
)
# Each model family has its own tool call markup, and servers do not parse every kind.
CALL_MARKUP = re.compile(
    r"[<\[][^\s<>]{0,12}(?:tool.?(?:calls?|use)|function.?call|python_tag|invoke\b)"
    r"|<function[=>\s]|\bto=functions\.|```tool_",
    re.IGNORECASE,
)
CODE_FENCE = re.compile(r"```(?:[a-zA-Z_]*\n|json)?(.*?)```", re.DOTALL)
TOOL_CALL_TAG = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
JSON_IN_PROSE = re.compile(r"([^{]*[.:!?\n][ *`]*|`?)(\{.*\})`?(\s*\n[^{}]*|\.?)", re.DOTALL)
FINAL_MARKER = re.compile(r"^[ \t*]*FINAL(?: ANSWER)?\**:\**", re.MULTILINE | re.IGNORECASE)
NAME_KEYS = ("tool", "name", "action", "function")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "action_input")
NO_IRRIGATION_TEXT = "No zone gets water."
UNPARSED_CALL_MESSAGE = (
    "It describes a tool call but does not make one. "
    "Make the call if it is still needed, or answer without it"
)
NOT_JSON_MESSAGE = (
    "It is not JSON, so the server does not enforce the reply schema. Nothing in it was carried "
    "out. Reply with one JSON object"
)
# Amounts of water outside JSON: minutes in a sentence, or a row of a table, list or CSV text.
WATERING_AMOUNTS = re.compile(
    r"\d[ *-]*min(?:ute)?s?\b|\bminutes\W{0,2}[:=] ?\d|\bzone ?\d+ ?[:=] ?\d"
    r"|^[ \t|*`\"'-]*(?:zone[ _]?)?\d+[ *\"']*(?:[|:=,\t]|-+>?|→)[ \t*]*\d"
    r"|^[ \t|*]*zones?\b[^|,\t\n]*[|,\t].*\bmin(?:ute)?s?\b",
    re.IGNORECASE | re.MULTILINE,
)

ReplyT = TypeVar("ReplyT", bound=BaseModel)


class ParseError(Exception):
    """A reply cannot be parsed. The message is sent to the model as feedback."""


@dataclass(slots=True)
class ParsedReply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    is_canonical: bool = True  # False if the JSON had to be extracted from other text or markup
    is_final: bool = False  # the reply is a final answer, such as one with the FINAL: marker


def parse_reply(completion: Completion, tools: Sequence[ToolSchema], native: bool) -> ParsedReply:
    text = _extract_text(completion)
    if completion.calls:
        return ParsedReply(text, completion.calls)
    prefix, *final_parts = FINAL_MARKER.split(text, maxsplit=1)
    if not tools:
        return ParsedReply(
            final_parts[0].strip() if final_parts else text, is_final=bool(final_parts)
        )
    has_amounts = not native and WATERING_AMOUNTS.search(prefix)
    if final_parts and "{" not in prefix and not has_amounts and not _mentions_call(prefix, tools):
        return _parse_answer(final_parts[0].strip(), tools)

    if not (blocks := _find_json_blocks(text) if native else _extract_json(text, tools)):
        if _mentions_call(text, tools):
            raise ParseError(
                UNPARSED_CALL_MESSAGE if native else f"{UNPARSED_CALL_MESSAGE}. {NOT_JSON_MESSAGE}"
            )
        if has_amounts:
            raise ParseError(NOT_JSON_MESSAGE)
        return ParsedReply(text)
    values = [_parse_json(block) for block in blocks]
    names = {tool["name"] for tool in tools}
    match values:
        case [{"answer": str(), **rest}] if rest.keys() & names:
            raise ParseError("It both calls a tool and ends the round. Do one at a time")
        case [{"answer": str(answer), **rest}] if not any(rest.values()):
            return replace(_parse_answer(answer, tools), is_canonical=native or blocks == [text])
        case [dict(empty_object)] if not empty_object:
            values = []
        case [dict(by_tool)] if _is_keyed_by_tool(by_tool, names):
            calls = parse_json_calls(by_tool)
            return ParsedReply(
                NO_IRRIGATION_TEXT if not calls else "", calls, not native and blocks == [text]
            )
        case [{"calls": list(entries)} | {"tool_calls": list(entries)} | list(entries)]:
            values = entries
    if not values:
        raise ParseError("It holds neither a call nor an answer")
    calls = [_parse_call(value, index) for index, value in enumerate(values)]
    return ParsedReply(
        "", calls, is_canonical=not native and blocks == [text] and '"calls"' in text
    )


def parse_structured_reply(completion: Completion, reply_type: type[BaseModel]) -> ParsedReply:
    """Parse `completion` as one JSON object that validates against `reply_type`."""
    reply, is_canonical = validate_reply(completion, reply_type)
    return ParsedReply(reply.model_dump_json(), is_canonical=is_canonical, is_final=True)


def validate_reply(completion: Completion, reply_type: type[ReplyT]) -> tuple[ReplyT, bool]:
    """Return `completion` as a `reply_type`, and whether it was JSON with no surrounding text."""
    text = _extract_text(completion)
    blocks = _extract_json(text, ())
    if len(blocks) != 1:
        raise ParseError("It must be one JSON object")
    try:
        return reply_type.model_validate(_parse_json(blocks[0])), blocks == [text]
    except ValidationError as error:
        raise ParseError(format_validation_error(error, reply_type).rstrip(".")) from None


def _is_keyed_by_tool(reply: dict[str, Any], names: set[str]) -> bool:
    """Whether the reply is a JSON action, whose keys are tools.

    A key that names no tool counts as a call too, so that its refusal can list the valid tools.
    """
    if reply.keys() <= names:
        return True
    reserved_keys = reply.keys() & {*NAME_KEYS, *ARGUMENT_KEYS}
    return not reserved_keys and all(isinstance(value, dict) for value in reply.values())


def _parse_answer(text: str, tools: Sequence[ToolSchema]) -> ParsedReply:
    """Parse a final answer. It may mention earlier calls, but must not be a call itself."""
    starts_as_code = re.match(r"[`\[]*(?:\w+\(|\{)", text)
    if CALL_MARKUP.search(text) or (starts_as_code and _mentions_call(text, tools)):
        raise ParseError(UNPARSED_CALL_MESSAGE)
    return ParsedReply(text, is_final=True)


def _strip_thinking(content: str) -> str:
    try:
        from_json(content)  # if the whole reply is JSON, any tag is inside a string
    except ValueError:
        return THINKING_WITHOUT_START_TAG.sub("", THINKING_BLOCK.sub("", content))
    return content


def _extract_text(completion: Completion) -> str:
    if completion.finish == "malformed":
        raise ParseError("Its tool call was malformed")
    text = _strip_thinking(completion.content).strip()
    is_empty = not text and not completion.calls
    if is_empty and (completion.thinking or completion.content.strip()):
        raise ParseError("It was all thinking (raise reply_tokens, or set think=false)")
    if completion.finish == "length":
        raise ParseError("It was cut off (be brief, or raise reply_tokens)")
    if is_empty:
        raise ParseError("It was empty")
    return text


def _find_json_blocks(text: str) -> list[str]:
    if text.startswith("{") or re.match(r"\[\s*[{\]]", text):
        return [text]
    if tagged := TOOL_CALL_TAG.findall(text):
        return tagged
    fenced = [block for block in CODE_FENCE.findall(text) if block.lstrip().startswith(("{", "["))]
    if len(fenced) > 1:
        raise ParseError("It has several code blocks, which may be alternatives. Give one")
    return fenced


def _extract_json(text: str, tools: Sequence[ToolSchema]) -> list[str]:
    """Return the JSON in a reply that should be only JSON, allowing sentences around one object.

    An object in the middle of a sentence may be hypothetical, so it is not extracted.
    """
    if parts := JSON_IN_PROSE.fullmatch(text):
        prose = f"{parts[1]}\n{parts[3]}"
        is_ambiguous = "```" in prose or FINAL_MARKER.search(prose) or CALL_MARKUP.search(prose)
        if not is_ambiguous and not (tools and _mentions_call(prose, tools)):
            return [parts[2]]
    return _find_json_blocks(text)


def _mentions_call(text: str, tools: Sequence[ToolSchema]) -> bool:
    name = "|".join(re.escape(tool["name"]) for tool in tools)
    keys = (key for tool in tools for key in tool["parameters"].get("properties", ()))
    argument = "|".join(map(re.escape, keys)) or "arguments"
    patterns = (
        rf"^[ \t`\[*-]*(?:Action: *)?(?:{name}) ?[({{]",  # a line of code
        rf"^Action: *(?:{name})\b",
        # A key or a heading, as in YAML and TOML.
        rf"^[ \t`*#\"'\[-]*(?:{name})[`*\"'\]]*[ \t]*(?:[:=][ \t*]*(?:[{{\[\d]|$)|$)",
        rf"\b(?:{name})(?:[({{\[]|`? *\{{)|[<>](?:{name})[ <>]",  # code or a tag, in a sentence
        rf"[{{:=]\s*[\"'](?:{name})[\"']",  # JSON, or an attribute
        rf"\b(?:{name})\W+(?:(?:tool|function|with)\W+)*(?:{argument}) *[=:]",
        rf"\b(?:[Cc]all|[Cc]alling|[Uu]se) (?:the )?\W?(?:{name})\W+(?:\w+ )?with (?:{argument})\b",
    )
    return bool(CALL_MARKUP.search(text) or re.search("|".join(patterns), text, re.MULTILINE))


def _parse_json(text: str) -> Any:
    try:
        return to_json_value(json.loads(text, object_pairs_hook=_reject_duplicate_keys))
    except (ValueError, RecursionError):
        raise ParseError("It is not valid JSON") from None


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ParseError("It gives one key twice")
    return mapping


def _parse_call(value: Any, index: int) -> ToolCall:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    entry = dict(value) if isinstance(value, dict) else {}
    names = [entry.pop(key) for key in NAME_KEYS if key in entry]
    if len(names) != 1 or not isinstance(names[0], str):
        raise ParseError("Each call must name exactly one tool")
    argument_sets = [entry.pop(key) for key in ARGUMENT_KEYS if key in entry]
    if len(argument_sets) > 1:
        raise ParseError("A call has two sets of arguments")
    arguments = argument_sets[0] if argument_sets else entry
    if isinstance(arguments, str):
        arguments = _parse_json(arguments or "{}")
    arguments = {} if arguments is None else arguments
    return {"name": names[0], "arguments": arguments, "id": f"call_{index}"}
