"""Server addresses from environment variables, and their digests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import ghnorth
from ghnorth.errors import InputError
from ghnorth.models.backends.addresses import is_local
from ghnorth.models.backends.servers import describe_model
from support.mock_servers import mock_ollama, mock_openai


def describe_in_subprocess(name):
    """Use a new process, because the `ollama` package reads the environment on import."""
    code = f"from ghnorth.models.backends.servers import describe_model; describe_model({name!r})"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("template", ['"{}"', "'{}'", "{} ", ' "{}"\r'])
def test_describe_model_quoted_or_padded_address_connects(template):
    with mock_ollama(), mock_openai():
        for name in ("OLLAMA_HOST", "OPENAI_BASE_URL"):
            os.environ[name] = template.format(os.environ[name])
        assert describe_model("mock").native_tools
        assert describe_model("openai/mock").native_tools


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("model", ["mock", "openai/mock"])
def test_describe_model_local_server_bypasses_proxy(scheme, model):
    unreachable_proxy = os.environ["OLLAMA_HOST"].replace("http", scheme)
    with mock_ollama() as server, mock_openai():
        os.environ.update(
            http_proxy=unreachable_proxy, HTTP_PROXY=unreachable_proxy, no_proxy="", NO_PROXY=""
        )
        os.environ["OLLAMA_HOST"] = f'"{server.url}" '
        assert describe_in_subprocess(model).stderr == ""


def test_import_ollama_invalid_host_raises_input_error():
    os.environ["OLLAMA_HOST"] = "127.0.0.1:port"
    assert "InputError: Ollama's client cannot use" in describe_in_subprocess("mock").stderr


def test_is_local_various_addresses_accepts_only_this_machine():
    local_addresses = [
        "",
        ":11434",
        "0.0.0.0",
        "LocalHost:1",
        "http://[::1]:1/v1",
        "https://a:b@127.0.0.2",
    ]
    assert all(map(is_local, local_addresses))
    assert not any(map(is_local, ["gpu-box", "http://localhost.example", "192.0.2.1:1", "["]))


@pytest.mark.parametrize("prefix", ["openai", "gemini"])
def test_run_same_model_on_other_server_does_not_reuse_runs(prefix):
    def get_final_answer(**options):
        results = ghnorth.run("agent", model=f"{prefix}/mock", days=1, **options)
        return next(event.text for event in results.trace("agent") if event.event == "end")

    with mock_openai(["FINAL: first"], prefix=prefix) as first_server:
        assert get_final_answer(out="a") == "first"
        with mock_openai(["FINAL: second"], prefix=prefix):
            with pytest.raises(InputError, match="digest"):
                get_final_answer(out="a")
            assert get_final_answer(out="b") == "second"
        request_count = len(first_server.requests)
        url = f"{first_server.url}/v1/".replace("//", "//ada:new-password@")
        os.environ[f"{prefix.upper()}_BASE_URL"] = url
        assert (get_final_answer(out="a"), len(first_server.requests)) == ("first", request_count)
    stored = b"".join(path.read_bytes() for path in Path("a").rglob("*") if path.is_file())
    assert b"127.0.0.1" not in stored
    assert b"new-password" not in stored
