"""Raising the default reply limit for a model that spends it on thinking."""

import re
from collections.abc import Callable
from functools import cache

from ghnorth.errors import ServerError
from ghnorth.messages import Completion
from ghnorth.models.interface import DEFAULT_REPLY_TOKENS, Backend, Request
from ghnorth.models.reply_parser import THINKING_END_TAG, THINKING_START_TAG

MAX_REPLY_TOKENS = 32_768  # OpenAI's reasoning guide advises at least 25,000
_CONTROL_TOKEN_MARGIN = 16  # a chat template's control tokens are counted but not returned


def wrap_with_growing_limit(
    create_backend: Callable[[int], Backend], reply_tokens: int, *, may_hide_thinking: bool
) -> Backend:
    """Return a backend that doubles the default `reply_tokens` whenever thinking exhausts it.

    Any other `reply_tokens` is the user's choice, and is kept. The limit grows in steps because
    servers reject one that exceeds the model's maximum or the free context.
    """
    get_backend = cache(create_backend)
    initial_backend = get_backend(reply_tokens)
    if reply_tokens != DEFAULT_REPLY_TOKENS:
        return initial_backend
    current_limit = reply_tokens

    def complete_request(request: Request) -> Completion:
        nonlocal current_limit
        limit = current_limit
        while _is_cut_off_by_thinking(completion := get_backend(limit)(request), may_hide_thinking):
            if limit >= MAX_REPLY_TOKENS:
                raise ServerError(
                    f"The model's thinking exceeded {limit:,} reply tokens, so the run is not "
                    "scored. Set a higher reply_tokens, or think=low."
                )
            current_limit = limit = limit * 2
        if limit > reply_tokens:
            if completion.finish == "context_full":
                raise ServerError(
                    f"The context cannot hold the prompt and {limit:,} reply tokens for the "
                    "model's thinking, so the run is not scored. Raise context_tokens or the "
                    "server's context size, or set reply_tokens."
                )
            completion.adaptations.append(f"{limit} reply tokens")
        return completion

    return complete_request


def _is_cut_off_by_thinking(completion: Completion, may_hide_thinking: bool) -> bool:
    if completion.finish != "length":
        return False
    if completion.thinking or re.search(
        f"{THINKING_START_TAG}|{THINKING_END_TAG}", completion.content
    ):
        return True
    # A visible token has at least one character, so any further tokens were hidden thinking.
    visible_length = len(completion.content) + sum(len(str(call)) for call in completion.calls)
    hidden_tokens = (completion.tokens_out or 0) - visible_length
    return may_hide_thinking and (not visible_length or hidden_tokens > _CONTROL_TOKEN_MARGIN)
