"""Text formatting with bounded output length."""

from collections.abc import Iterable

from ghnorth.results.metrics.definitions import METRICS
from ghnorth.text import replace_unprintable


def format_metric_label(name: str, template: str = "{} {}") -> str:
    """Return the display name of metric `name`. `template` combines it with the unit, if any."""
    metric = METRICS[name]
    label = metric.heading or (name.rpartition("_")[0] if metric.unit else name).replace("_", " ")
    return template.format(label, metric.unit) if metric.unit else label


def truncate_text(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length` by eliding its middle.

    The end is preserved because a title ends with its model, which may be the stand-in.
    """
    half = (max_length - 1) // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[-half:]}"


def truncate_line(text: str, max_length: int) -> str:
    return truncate_text(" ".join(replace_unprintable(text).split()), max_length)


def truncate_diff(lines: list[str], max_lines: int) -> list[str]:
    """Return the first `max_lines` of `lines`, followed by a count of any omitted lines."""
    suffix = [f"... and {len(lines) - max_lines:,} more lines"] if len(lines) > max_lines else []
    return [truncate_text(line, 400) for line in lines[:max_lines]] + suffix


def format_list(items: Iterable[object], max_items: int = 12) -> str:
    """Join the first `max_items` distinct `items`, followed by a count of any omitted ones."""
    texts = list(dict.fromkeys(map(str, items)))
    suffix = f" and {len(texts) - max_items:,} more" if len(texts) > max_items else ""
    return ", ".join(texts[:max_items]) + suffix
