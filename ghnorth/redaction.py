"""Redaction of secrets and of the user's directories from text that is stored or exported."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

from pydantic_core import from_json, to_json

REDACTED = "[secret]"
MIN_SECRET_LENGTH = 8  # local servers accept placeholders such as "x" or "ollama"

# Each prefix with the pattern that follows it. A substring search for the prefixes is much faster
# than the regular expression, and almost no trace contains one.
_KEY_FORMATS = {
    "sk-": r"(?=[\w-]*[A-Z0-9])(?=[\w-]*[A-Za-z0-9]{16})[\w-]{20,}",  # OpenAI, Anthropic, others
    "k_live_": r"[A-Za-z0-9]{20,}",  # Stripe, after "s" or "r"
    "AIza": r"[\w-]{35,}",  # Google
    "ya29.": r"[\w-]{30,}",  # Google OAuth
    "hf_": r"[A-Za-z0-9]{30,}",  # Hugging Face
    "gsk_": r"[A-Za-z0-9]{30,}",  # Groq
    "xai-": r"[A-Za-z0-9]{30,}",
    "pplx-": r"[A-Za-z0-9]{30,}",  # Perplexity
    "nvapi-": r"[\w-]{30,}",  # NVIDIA
    "r8_": r"[A-Za-z0-9]{30,}",  # Replicate
    "lsv2_": r"\w{30,}",  # LangSmith
    "ghp_": r"[A-Za-z0-9]{30,}",  # GitHub
    "gho_": r"[A-Za-z0-9]{30,}",
    "github_pat_": r"\w{30,}",
    "glpat-": r"[\w-]{20,}",  # GitLab
    "xox": r"[abps]-[\w-]{20,}",  # Slack
    "AKIA": r"[A-Z0-9]{16}\b",  # AWS
    "eyJ": r"[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+",  # JSON Web Token
    "-----BEGIN ": r"[A-Z ]*PRIVATE KEY-----(?:[\w+/=\s]|\\n)+(?:-----END [A-Z ]+-----)?",
}
_KEY_PATTERN = "|".join(re.escape(prefix) + rest for prefix, rest in _KEY_FORMATS.items())
_CREDENTIAL = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=%[0-9A-F]{{2}}))[sr]?(?:{_KEY_PATTERN})"
    r"|(?<=Bearer )(?=[\w.~+/-]*\d)[\w.~+/-]{15,}[\w=]+"
    r"""|(?<=://)[^\s/:@"'{}]*:[^\s/@"'{}]+(?=@)""",  # the login in a URL
    re.ASCII,
)
_HOME_DIRECTORY = re.compile(
    r"(?<![\w.~-])(?:/home/|(?:/mnt/[a-z])?/Users/|[A-Za-z]:[\\/]+Users[\\/]+)[\w.-]+"
)
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s"'(=])(?:[A-Za-z]:|(?=/\w))(?:[\\/]+[^\s\\/"':,]+){2,}""")
_SUBSTRINGS = (*_KEY_FORMATS, "Bearer ", "/home/", "Users", ":\\", *(f"{c}/" for c in " \"'(=:"))

_SECRET_NAME = re.compile(
    r"(api_?key|(access|private|secret)_?key|(access|api|auth|bearer|hf)_?token|secret|passw(or)?d"
    r"|authorization)_?\d*$"
)
# These also name ordinary values, such as `sort_key`, so the value must look random too.
_AMBIGUOUS_NAME = re.compile(r"key|token|secret|pass|credential|auth|(^|_)pat$")
_RANDOM_TEXT = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{12}"
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-"  # a UUID
)
_ORDINARY_TEXT = re.compile(r"[A-Za-z][a-z _-]{,18}|[\d.]{,11}")
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]+)"""
    r"""(?:["']?\]?\s*(?::[\w |\[\]]+)?[:=]|(?<=[A-Z])["'],)[\s(]*[rb]?"""
    r"""(?P<quote>["'])(?![A-Z]+(?:_[A-Z]+)+["'])(?P<value>[^\s"']+)(?=(?P=quote))"""
)

_registered_secrets: set[str] = set()


def is_secret(name: str, value: str) -> bool:
    """Return whether `value` is a secret, given the `name` of its variable or setting."""
    name = name.lower().replace("-", "_")
    if _SECRET_NAME.search(name):
        return len(value) >= (1 if "passw" in name else MIN_SECRET_LENGTH)
    return bool(_AMBIGUOUS_NAME.search(name) and _RANDOM_TEXT.search(value))


def register_secrets(secrets: Iterable[str]) -> None:
    """Redact `secrets` from now on in this process, in addition to those of the environment."""
    _registered_secrets.update(secrets)


def get_secrets() -> set[str]:
    """Return the registered secrets and the values of the environment's secret variables."""
    values = {name: os.getenv(name, "") for name in _filter_secret_names(tuple(os.environ))}
    values = {name: value.strip("\"' \t\r\n") for name, value in values.items()}
    return _registered_secrets | {value for name, value in values.items() if is_secret(name, value)}


def find_assigned_secrets(source: str) -> set[str]:
    """Return the string literals that `source` assigns to secret-like names."""
    matches = _ASSIGNMENT.finditer(source)
    return {match["value"] for match in matches if is_secret(match["name"], match["value"])}


def redact_text(text: str) -> str:
    return _shorten_paths(_redact(text, _get_replacements()))


def redact_source(source: str) -> str:
    """Redact source code or a prompt, including each literal assigned to a secret-like name.

    Paths outside the user's directories stay, because code may need one such as `/dev/null`.
    """

    def replace_literal(match: re.Match[str]) -> str:
        if is_secret(match["name"], match["value"]):
            return match[0].removesuffix(match["value"]) + REDACTED
        return match[0]

    return _redact(_ASSIGNMENT.sub(replace_literal, source), _get_replacements())


def redact_value(value: Any) -> Any:
    """Return `value` with every string redacted, in nested lists, tuples and dicts too."""
    replacements: dict[str, str] = {}  # read only when needed: most tool calls have no long string

    def redact_item(item: Any) -> Any:
        if isinstance(item, str) and len(item) >= MIN_SECRET_LENGTH:
            if not replacements:
                replacements.update(_get_replacements())
            return _shorten_paths(_redact(item, replacements))
        if isinstance(item, dict):
            return {redact_item(key): redact_item(child) for key, child in item.items()}
        return type(item)(map(redact_item, item)) if type(item) in (list, tuple) else item

    try:
        return redact_item(value)
    except RecursionError:  # such a value cannot be serialised either
        return value


def redact_json_lines(data: bytes) -> bytes:
    """Redact the strings in JSON Lines `data`. Lines with nothing to redact are not rewritten."""
    # The JSON escapes of a secret depend on the writer, so only its plain ASCII parts are searched.
    parts = (max(re.split(r'[^ -~]|["\\]', text), key=len) for text in _get_replacements())
    substrings = (to_json(text)[1:-1].lstrip(b"\\") for text in (*_SUBSTRINGS, *parts))
    if not (matches := [text for text in substrings if text in data]):
        return data
    lines = data.split(b"\n")
    for index, line in enumerate(lines):
        if line and any(text in line for text in matches):
            value = from_json(line)
            if (redacted := redact_value(value)) != value:
                lines[index] = to_json(redacted)
    return b"\n".join(lines)


def redact_setting(name: str, value: Any) -> Any:
    """Return the stored form of the setting `name`. An absolute path becomes its file name."""
    if isinstance(value, dict):
        return {key: redact_setting(str(key), item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_setting(name, item) for item in value]
    if type(value) in (str, int) and is_secret(name, str(value)):
        return REDACTED
    if isinstance(value, str) and _is_local_path(value):
        value = PurePath(value).name
    return redact_value(value)


def _shorten_paths(text: str) -> str:
    """Replace each absolute path in `text` with its file name."""
    return _ABSOLUTE_PATH.sub(lambda m: PurePath(m[0]).name if _is_local_path(m[0]) else m[0], text)


def _is_local_path(text: str) -> bool:
    """Return whether `text` is absolute and its top directory exists, unlike a URL path's."""
    path = PurePath(text)
    # Unlike Path.is_dir, os.path.isdir does not raise for a name that is too long.
    return path.is_absolute() and len(path.parts) > 2 and os.path.isdir(Path(*path.parts[:2]))  # noqa: PTH112


@lru_cache(maxsize=1)
def _filter_secret_names(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if _AMBIGUOUS_NAME.search(name.lower())]


def _get_replacements() -> dict[str, str]:
    """Map each secret and directory to its replacement.

    A secret that is an ordinary word, such as the password "greenhouse", is not searched for:
    replacing it would change the tasks and tool names in a trace.
    """
    directories = {str(Path.cwd()): ".", str(Path.home()): "~"}
    return {
        **{path: name for path, name in directories.items() if Path(path).name},
        **{
            secret: REDACTED
            for secret in get_secrets()
            if len(secret) >= MIN_SECRET_LENGTH and not _ORDINARY_TEXT.fullmatch(secret)
        },
    }


def _redact(text: str, replacements: dict[str, str]) -> str:
    for original in sorted(replacements, key=len, reverse=True):
        if replacements[original] == REDACTED:
            text = text.replace(original, REDACTED)
        elif PurePath(original).name in text:  # a repr doubles the backslashes of a Windows path
            path = r"[\\/]+".join(map(re.escape, re.split(r"[\\/]", original)))
            text = re.sub(rf"(?<![\w.~:/\])}}-]){path}(?![\w-])", replacements[original], text)
    if any(substring in text for substring in _SUBSTRINGS):
        text = _HOME_DIRECTORY.sub("~", _CREDENTIAL.sub(REDACTED, text))
    return text
