"""Comparison of the model name in a reply with the requested model name."""

import re

# These select a file, a route or a loaded instance, and not other weights.
_IGNORED_SUFFIX = re.compile(r"(\.gguf|[-:]latest|[-:]cloud|:free|:nitro|:floor|:online|:\d)+$")
# A date, a revision such as -001, or LM Studio's quantization such as @q4_k_m.
_VERSION_SUFFIX = re.compile(r"(-(\d{4}-\d\d-\d\d|\d\d-\d\d(\d\d)?|\d{3,4}|\d{6}|\d{8})|@.+)$")


def get_base_name(model_name: str) -> str:
    """Return `model_name` without its publisher or directory."""
    return re.split(r"[/\\]", model_name)[-1]


def is_same_model(requested: str, served: str | None) -> bool:
    """Whether the names are equal, apart from a version on one of them, or `served` is empty."""
    if not served:
        return True
    first, second = (
        re.sub(r"[._]", "-", _IGNORED_SUFFIX.sub("", get_base_name(name).lower()))
        for name in (requested, served)
    )
    return first in (second, _VERSION_SUFFIX.sub("", second)) or (
        second == _VERSION_SUFFIX.sub("", first)
    )
