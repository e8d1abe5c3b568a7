import pytest

from support.mock_servers import mock_unreachable_servers, skip_backoff


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    for variable in ("OLLAMA_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    with mock_unreachable_servers():
        yield


@pytest.fixture(autouse=True)
def waits_s():
    with skip_backoff() as waits_s:
        yield waits_s
