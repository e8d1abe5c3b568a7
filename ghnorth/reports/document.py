"""A report as a list of blocks of plain text, which HTML and Markdown each escape and render."""

import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ghnorth.results.analysis.caveats import Caveat
from ghnorth.results.analysis.verdict import Verdict
from ghnorth.text import replace_unprintable, slugify

# Characters that start markup, mathematics or a link. An underscore inside a word does not.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#@{]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]", re.I)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


@dataclass(frozen=True, slots=True)
class Section:
    """Blocks under a heading, collapsible in HTML."""

    heading: str
    blocks: "list[Block]"
    is_collapsed: bool


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    is_muted: bool = False


@dataclass(frozen=True, slots=True)
class Conclusion:
    """The opening sentence of a report."""

    text: str


@dataclass(frozen=True, slots=True)
class Code:
    text: str


@dataclass(frozen=True, slots=True)
class Diff:
    lines: list[str]  # "-" marks a removed line, and "+" an added line


@dataclass(frozen=True, slots=True)
class CaveatList:
    caveats: list[Caveat]


@dataclass(frozen=True, slots=True)
class VerdictList:
    verdicts: list[Verdict]
    show_scenario: bool


@dataclass(frozen=True, slots=True)
class Image:
    path: str
    caption: str
    png: bytes


@dataclass(frozen=True, slots=True)
class Cell:
    """Text with a controller's colour, or with a link to an anchor on the page."""

    text: str
    colour: str = ""
    anchor: str = ""

    def __str__(self) -> str:
        return self.text


Row = list[str | Cell]


@dataclass(frozen=True, slots=True)
class Table:
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    text_columns: int = 1  # the number of leading text columns; the others are numeric


@dataclass(frozen=True, slots=True)
class DefinitionList:
    """Terms and their descriptions, collapsible in HTML."""

    title: str | Cell
    definitions: dict[str, str]
    is_collapsed: bool = True


@dataclass(frozen=True, slots=True)
class TraceViewer:
    """The side-by-side trace viewer, which only the HTML report renders."""

    data: dict[str, Any]


Block = (
    Section
    | Conclusion
    | Paragraph
    | Code
    | Diff
    | CaveatList
    | VerdictList
    | Image
    | Table
    | DefinitionList
    | TraceViewer
)


def render_template(template: str, **values: Any) -> str:
    return _create_jinja_environment().get_template(template).render(values)


def escape_markdown(value: object) -> str:
    line = " ".join(replace_unprintable(str(value)).split()).translate(_ENTITIES)
    return re.sub(r"^(\d+)([.)] )", r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", line))


def _fence_code(code: str) -> str:
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", code))])
    return f"{fence}\n{replace_unprintable(code)}\n{fence}"


@cache
def _create_jinja_environment() -> Environment:
    loader = PackageLoader("ghnorth.reports")
    environment = Environment(
        loader=loader,
        autoescape=lambda name: str(name).endswith(".html"),
        finalize=lambda value: (
            value if isinstance(value, Markup) else replace_unprintable(str(value))
        ),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "slug": slugify,
        "md": escape_markdown,
        "fenced": _fence_code,
        "base64": lambda data: Markup(b64encode(data).decode()),
        "sha256": lambda text: sha256(text.encode()).digest(),
        "source": lambda name: Markup(loader.get_source(environment, name)[0]),
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
