"""Resolves a model name to the server that runs the model."""

import os
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Protocol

from ghnorth.errors import InputError, require_extra
from ghnorth.models.backends.addresses import is_local, read_env_variable
from ghnorth.models.backends.reply_limit import wrap_with_growing_limit
from ghnorth.models.interface import Backend, ModelInfo, SamplingOptions

_PREFIXES = ("openai", "gemini")
_OLLAMA = "ollama"
_IMPORT_LOCK = Lock()


class Server(Protocol):
    def list_models(self) -> list[ModelInfo]: ...
    def describe_model(self, name: str) -> ModelInfo: ...
    def create_backend(self, name: str, sampling: SamplingOptions) -> Backend: ...


@dataclass(frozen=True, slots=True)
class ServerStatus:
    server: str  # "ollama", "openai" or "gemini"
    error_message: str  # the cause and a hint; empty when the server is reachable
    models: list[ModelInfo]  # `native_tools` is reliable only for Ollama; see `describe_model`


def describe_model(name: str) -> ModelInfo:
    """Return the model's metadata, or raise an InputError with a hint if it is unavailable."""
    return _get_server(_parse_server_type(name)).describe_model(name)


def connect_model(info: ModelInfo, sampling: SamplingOptions) -> Backend:
    """Return a thread-safe backend. No request is sent until it is called."""
    server_type = _parse_server_type(info.name)
    return wrap_with_growing_limit(
        lambda limit: _get_server(server_type).create_backend(
            info.name, replace(sampling, reply_tokens=limit)
        ),
        sampling.reply_tokens,
        may_hide_thinking=server_type != _OLLAMA,
    )


def probe_servers() -> list[ServerStatus]:
    """Return the status of Ollama, and of each other server that the environment configures."""
    configured = [
        prefix
        for prefix in _PREFIXES
        if read_env_variable(f"{prefix.upper()}_API_KEY")
        or read_env_variable(f"{prefix.upper()}_BASE_URL")
    ]
    return [_probe_server(server_type) for server_type in (_OLLAMA, *configured)]


def _probe_server(server_type: str) -> ServerStatus:
    try:
        return ServerStatus(server_type, "", _get_server(server_type).list_models())
    except InputError as error:
        return ServerStatus(server_type, str(error), [])


def _parse_server_type(name: str) -> str:
    server_type = next((prefix for prefix in _PREFIXES if name.startswith(f"{prefix}/")), _OLLAMA)
    if not name.removeprefix(f"{server_type}/").strip():
        raise InputError(f"The model name '{name}' is empty. Use NAME, openai/NAME or gemini/NAME.")
    return server_type


def _get_server(server_type: str) -> Server:
    # The clients are slow to import, and most commands need neither.
    if server_type == _OLLAMA:
        with _IMPORT_LOCK:
            _import_ollama()
        from ghnorth.models.backends.ollama import OllamaServer

        return OllamaServer()
    require_extra("openai", "openai")
    from ghnorth.models.backends.openai import SERVERS

    return SERVERS[server_type]


@cache
def _import_ollama() -> None:
    """Import the `ollama` package with a cleaned environment.

    It builds a client on import, which fails on a quoted host or a SOCKS proxy.
    """
    import httpx

    overrides = {"OLLAMA_HOST": read_env_variable("OLLAMA_HOST")}
    if is_local(overrides["OLLAMA_HOST"]):
        overrides["no_proxy"] = "*"
    original = {name: os.environ[name] for name in overrides if name in os.environ}
    os.environ.update(overrides)
    try:
        import_module("ollama")
    except (ValueError, ImportError, httpx.InvalidURL):
        raise InputError(
            "Ollama's client cannot use the address in OLLAMA_HOST, or the proxy that is set. "
            "An address looks like http://127.0.0.1:11434."
        ) from None
    finally:
        for name in overrides.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)
