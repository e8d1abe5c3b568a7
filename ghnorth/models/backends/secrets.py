"""Masking of keys, credentials and file paths in replies and error messages."""

import re
from base64 import b64encode
from collections.abc import Callable
from dataclasses import asdict
from typing import Any
from urllib.parse import unquote

from ghnorth.messages import Completion
from ghnorth.models.backends.addresses import read_env_variable
from ghnorth.redaction import REDACTED, redact_text, redact_value

_KEY_VARIABLES = ("OLLAMA_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")
_URL_VARIABLES = ("OLLAMA_HOST", "OPENAI_BASE_URL", "GEMINI_BASE_URL")
_MIN_KEY_LENGTH = 8  # shorter keys are placeholders, such as "x", that replies may contain
_FILE_PATH = re.compile(r"""(?<![\w/])(?:[A-Za-z]:\\+|~?/(?!/))(?:[^\\/\n"':]+[\\/]+)+[^\s"':]*""")


def mask_secrets(text: str) -> str:
    return redact_text(_create_masker(_MIN_KEY_LENGTH)(text))


def mask_completion(completion: Completion) -> Completion:
    return Completion(
        **redact_value(_mask_strings(asdict(completion), _create_masker(_MIN_KEY_LENGTH)))
    )


def sanitize_server_text(text: str) -> str:
    """Return `text` as one line of at most 300 characters, without secrets or file paths."""
    return " ".join(redact_text(_FILE_PATH.sub("[path]", _create_masker(1)(text))).split())[:300]


def _create_masker(min_length: int) -> Callable[[str], str]:
    """Return a function that masks the environment's credentials of at least `min_length`."""
    secrets = {read_env_variable(name) for name in _KEY_VARIABLES}
    for url in map(read_env_variable, _URL_VARIABLES):
        userinfo = url.split("://", 1)[-1].rpartition("@")[0]
        for part in (*userinfo.split(":", 1), *re.findall(r"[?&][^=]*=([^&]+)", url)):
            secrets |= {part, unquote(part)}
        basic_credentials = unquote(userinfo if ":" in userinfo or not userinfo else f"{userinfo}:")
        secrets.add(b64encode(basic_credentials.encode()).decode())
    patterns = [
        re.escape(secret) if len(secret) >= _MIN_KEY_LENGTH else rf"\b{re.escape(secret)}\b"
        for secret in sorted(secrets, key=len, reverse=True)
        if len(secret) >= min_length
    ]
    return lambda text: re.sub("|".join(patterns), REDACTED, text) if patterns else text


def _mask_strings(value: Any, mask_text: Callable[[str], str]) -> Any:
    match value:
        case str():  # JSON allows lone surrogates, but UTF-8 does not
            return mask_text(value).encode(errors="replace").decode()
        case list():
            return [_mask_strings(item, mask_text) for item in value]
        case dict():
            return {
                _mask_strings(key, mask_text): _mask_strings(item, mask_text)
                for key, item in value.items()
            }
    return value
