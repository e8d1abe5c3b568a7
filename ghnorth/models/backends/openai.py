"""OpenAI's chat API, which Gemini and most local servers also implement, through `openai`."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import httpx2
import openai
from pydantic import BaseModel, HttpUrl, ValidationError

from ghnorth.errors import InputError, suggest_name
from ghnorth.messages import Completion
from ghnorth.models.backends.adaptations import (
    WITHOUT_RESPONSE_FORMAT,
    RequestBody,
    apply_adaptations,
    find_adaptation,
)
from ghnorth.models.backends.addresses import compute_address_digest, is_local, read_env_variable
from ghnorth.models.backends.errors import (
    AttemptError,
    ModelMismatchError,
    ResponseError,
    has_answer_in_thinking,
)
from ghnorth.models.backends.model_names import is_same_model
from ghnorth.models.backends.openai_format import (
    ChatReply,
    ModelList,
    parse_completion,
    parse_response_error,
    serialize_messages,
)
from ghnorth.models.backends.retries import CHECK_TIMEOUT_S, CONNECT_TIMEOUT_S, wrap_with_retries
from ghnorth.models.interface import Backend, ModelInfo, Request, SamplingOptions

_PROBE_REQUEST = Request(
    [{"role": "user", "content": "Say OK."}],
    [
        {
            "name": "ping",
            "description": "Unused.",
            "parameters": {"type": "object", "properties": {}},
        }
    ],
)
_TOOLS_UNSUPPORTED = re.compile(
    r"\s(tools|tool.(use|choice|call\w*)|function calling)\b|^tools\s", re.I
)
_MAX_UNCHECKED_CHARACTERS = 8192  # Ollama's default context of 4,096 tokens, at two characters each

_Response = TypeVar("_Response", bound=BaseModel)


@dataclass(slots=True)
class _ChatClient:
    """Posts requests for one model, and caches the adaptations that its server requires."""

    client: openai.OpenAI
    adaptations: frozenset[str] = frozenset()

    def post_request(self, body: RequestBody) -> ChatReply:
        create = self.client.chat.completions.with_raw_response.create
        while True:
            names = self.adaptations
            try:
                with _convert_errors(self.client):
                    response = create(**apply_adaptations(body, names)).http_response
                _raise_for_error(response)
                return _parse_response(ChatReply, response.text)
            except ResponseError as error:
                if error.to_completion() or not (name := find_adaptation(error, body, names)):
                    raise
                self.adaptations |= {name}


@dataclass(frozen=True, slots=True)
class OpenAIServer:
    """A server that is configured by PREFIX_BASE_URL and PREFIX_API_KEY."""

    prefix: str
    title: str
    default_url: str
    supports_seed: bool = True

    @property
    def key_variable(self) -> str:
        return f"{self.prefix.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.prefix.upper()}_BASE_URL"

    @property
    def url(self) -> str:
        return read_env_variable(self.url_variable) or self.default_url

    def list_models(self) -> list[ModelInfo]:
        # Probing each model for tool support could load, or be billed for, hundreds of models.
        with self._open_check_client() as client:
            return [
                ModelInfo(name, "", native_tools=True) for name in self._list_model_names(client)
            ]

    def describe_model(self, name: str) -> ModelInfo:
        """Look up a model by sending it one minimal request.

        The server's model list is insufficient: it includes retired models, omits aliases, and does
        not report tool support.
        """
        with self._open_check_client() as client:
            digest, listing_error = compute_address_digest(self.url), None
            try:
                names = self._list_model_names(client)
            except AttemptError as error:  # the list is optional, so the chat request decides
                names, listing_error = [], error
            try:
                reply = _ChatClient(client).post_request(
                    self._build_body(name, SamplingOptions(reply_tokens=16), _PROBE_REQUEST)
                )
                self._check_served_model(name, reply)
            except ModelMismatchError as error:
                raise InputError(f"{self.title} {error}. {error.hint}") from None
            except ResponseError as error:
                if error.to_completion():
                    return ModelInfo(name, digest, native_tools=True)
                if _TOOLS_UNSUPPORTED.search(error.server_message):
                    return ModelInfo(name, digest, native_tools=False)
                if error.status == 404 or (error.status == 400 and name not in names):
                    other_names = [other for other in names if other != name]
                    hint = (
                        suggest_name(name, other_names)
                        if other_names
                        else f"Check {self.url_variable}."
                    )
                    raise InputError(f"{self.title} {error} for '{name}'. {hint}") from None
                if error.status in (401, 402, 403) or (listing_error and error.status == 200):
                    raise
            except AttemptError:
                # A server that responded to the list request is only slow or still loading.
                if listing_error and not isinstance(listing_error, ResponseError):
                    raise
        return ModelInfo(name, digest, native_tools=True)

    def create_backend(self, name: str, sampling: SamplingOptions) -> Backend:
        chat = _ChatClient(self._create_client(sampling.timeout_s))
        hint = (
            f"Check {self.url_variable} and {self.key_variable}, then run the same command again."
        )
        return wrap_with_retries(
            partial(self._complete_request, chat, name, sampling), self.title, hint
        )

    def _complete_request(
        self, chat: _ChatClient, name: str, sampling: SamplingOptions, request: Request
    ) -> Completion:
        body = self._build_body(name, sampling, request)
        reply = chat.post_request(body)
        self._check_served_model(name, reply)
        completion = parse_completion(reply, len(request.messages))
        has_response_format = not chat.adaptations >= WITHOUT_RESPONSE_FORMAT
        if has_response_format and has_answer_in_thinking(request, completion):
            chat.adaptations |= WITHOUT_RESPONSE_FORMAT
            return self._complete_request(chat, name, sampling, request)
        if reply.system_fingerprint == "fp_ollama" and _is_task_truncated(
            chat, body, reply.tokens_in
        ):
            completion = Completion(
                finish="context_full", tokens_in=reply.tokens_in, tokens_out=reply.tokens_out
            )
        completion.adaptations = sorted(chat.adaptations)
        return completion

    def _split_name(self, name: str) -> tuple[str, str]:
        """Return the name to send and the name to expect in replies, from PREFIX/ALIAS=MODEL."""
        requested, _, expected = name.removeprefix(f"{self.prefix}/").partition("=")
        return requested, expected or requested

    def _check_served_model(self, name: str, reply: ChatReply) -> None:
        requested, expected = self._split_name(name)
        if not is_same_model(expected, reply.model):
            hint = (
                f"Load '{expected}' on the server, or request the model that it runs. If "
                f"'{requested}' is an alias of it, write {self.prefix}/{requested}=MODEL."
            )
            raise ModelMismatchError(expected, reply.model or "", hint)

    def _build_body(self, name: str, sampling: SamplingOptions, request: Request) -> RequestBody:
        body: RequestBody = {
            "model": self._split_name(name)[0],
            "messages": list(serialize_messages(request.messages)),
            "temperature": sampling.temperature,
            "max_tokens": sampling.reply_tokens,  # Ollama ignores the newer max_completion_tokens
        }
        if self.supports_seed:
            body["seed"] = sampling.seed
        if isinstance(sampling.think, str):
            body["reasoning_effort"] = sampling.think
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if request.json_schema:
            schema = {"name": "reply", "schema": request.json_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return body

    def _list_model_names(self, client: openai.OpenAI) -> list[str]:
        try:
            with _convert_errors(client):
                text = client.models.with_raw_response.list().text
        except ResponseError as error:
            if error.status in (403, 404, 405, 501):  # a server may lack or forbid the list
                return []
            raise
        models = _parse_response(ModelList, text).data or ()
        return [f"{self.prefix}/{model.id.removeprefix('models/')}" for model in models]

    @contextmanager
    def _open_check_client(self) -> Iterator[openai.OpenAI]:
        """Open a client for pre-run checks, and convert any AttemptError to an InputError."""
        try:
            with self._create_client(CHECK_TIMEOUT_S) as client:
                yield client
        except AttemptError as error:
            raise InputError(
                f"{self.title} {error}. Check that it runs at {self.url_variable}, and set the "
                f"environment variable {self.key_variable} to its key."
            ) from None

    def _create_client(self, timeout_s: float) -> openai.OpenAI:
        url, key = read_env_variable(self.url_variable), read_env_variable(self.key_variable)
        if not (url or key) or not (key.isascii() and key.isprintable()):
            raise InputError(
                f"{self.title} needs a valid key. Set the environment variable "
                f"{self.key_variable} to it (a local server needs only {self.url_variable})."
            )
        if url and not _is_http_url(url):
            raise InputError(
                f"{self.url_variable} is not a valid HTTP address. Set it to a URL such as "
                "http://127.0.0.1:8080/v1."
            )
        key = key or "unused"  # without a key, the client would read OPENAI_API_KEY
        # With an explicit transport, the client ignores the environment's proxies.
        direct_transport = httpx2.HTTPTransport() if is_local(self.url) else None
        return openai.OpenAI(
            api_key=key,
            base_url=self.url,
            http_client=openai.DefaultHttpxClient(transport=direct_transport)
            if direct_transport
            else None,
            default_headers=None if self.prefix == "openai" else _build_auth_headers(key),
            timeout=openai.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S)),
            max_retries=0,
        )


SERVERS = {
    "openai": OpenAIServer("openai", "The OpenAI-compatible server", "https://api.openai.com/v1"),
    "gemini": OpenAIServer(
        "gemini",
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai/",
        supports_seed=False,  # Gemini returns status 400 for unknown fields
    ),
}


def _build_auth_headers(key: str) -> dict[str, Any]:
    """Return headers that send `key` and no other credentials.

    The client would otherwise add headers from OpenAI's environment variables, for any server.
    """
    custom_names = re.findall(
        r"^\s*(.+?)\s*:", os.getenv("OPENAI_CUSTOM_HEADERS", ""), re.MULTILINE
    )
    names = ["OpenAI-Organization", "OpenAI-Project", *custom_names]
    omitted = {name: openai.omit for name in names if name.lower() != "authorization"}
    return {**omitted, "Authorization": f"Bearer {key}"}


def _is_http_url(url: str) -> bool:
    try:
        HttpUrl(url)
    except ValidationError:
        return False
    return "://" in url


def _parse_response(response_type: type[_Response], text: str) -> _Response:
    try:
        return response_type.model_validate(json.loads(text))
    except ValueError:
        raise AttemptError.from_invalid_body(text) from None


@contextmanager
def _convert_errors(client: openai.OpenAI) -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        _raise_for_error(error.response)
        raise
    except openai.APIConnectionError as error:
        if isinstance(error.__cause__, httpx2.ReadTimeout | httpx2.WriteTimeout):
            assert isinstance(client.timeout, openai.Timeout)
            raise AttemptError.from_timeout(client.timeout.read or 0) from None
        raise AttemptError.from_connection_error() from None


def _raise_for_error(response: httpx2.Response) -> None:
    retry_after = response.headers.get("retry-after", "")
    if error := parse_response_error(response.status_code, response.text, retry_after):
        raise error from None


def _is_task_truncated(chat: _ChatClient, body: RequestBody, tokens_in: int | None) -> bool:
    """Whether Ollama's /v1 API truncated the task message of a prompt that exceeded the context.

    That API has no option to disable truncation, and does not report it. It first drops the oldest
    message after the system prompt. If extending that message does not increase `tokens_in`, the
    message was truncated.
    """
    if tokens_in is None or len(json.dumps(body)) <= _MAX_UNCHECKED_CHARACTERS:
        return False
    messages = [dict(message) for message in body["messages"]]
    task = next((message for message in messages if message["role"] != "system"), messages[0])
    task["content"] = f"{task.get('content')} and so on"
    extended_tokens_in = chat.post_request(body | {"messages": messages, "max_tokens": 1}).tokens_in
    return extended_tokens_in is not None and extended_tokens_in <= tokens_in
