"""Escaping and formatting of text for terminals, commands, spreadsheets and file names."""

import io
import re
import shlex
import sys
from collections.abc import Iterable

# Terminal control characters, bidirectional overrides and surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def configure_utf8_output() -> None:
    """Encode stdout and stderr as UTF-8. On Windows, a redirected stream uses a code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def replace_unprintable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def escape_spreadsheet_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    text = replace_unprintable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_command(arguments: Iterable[str]) -> str:
    """Join `arguments` into a command line, quoted for the shells of the current platform."""
    quote = _quote_windows_argument if sys.platform == "win32" else shlex.quote
    return " ".join(map(quote, arguments))


def _quote_windows_argument(argument: str) -> str:
    """Quote `argument` with double quotes, the only kind that both cmd and PowerShell accept.

    `subprocess.list2cmdline` is not enough, because it leaves `&`, `|` and `;` unquoted. The
    backtick escapes are for PowerShell: cmd passes them on as text.
    """
    if re.fullmatch(r"[\w+=:./\\-]+", argument):
        return argument
    argument = re.sub(r'(\\+)(?="|\Z)', r"\1\1", argument)  # or they would escape the quote
    argument = re.sub("[$`\u201c-\u201e]", r"`\g<0>", argument)
    return '"' + argument.replace('"', '""') + '"'


def format_count(count: float, noun: str) -> str:
    """Format `count` with `noun`, as in `1 run` or `1,200 runs`."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def slugify(text: str) -> str:
    """Convert `text` to a file name that is valid on every platform."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40] or "x"
