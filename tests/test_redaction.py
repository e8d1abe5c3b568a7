"""Keys and absolute paths are planted in every input, and every written byte is scanned."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

import ghnorth
from ghnorth import redaction
from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution import scheduler
from ghnorth.experiments.execution.client_runs import ClientRuns
from ghnorth.experiments.verification.verify import verify_directory
from ghnorth.redaction import redact_json_lines, redact_setting, redact_source, redact_text
from ghnorth.specs.request import ExperimentRequest
from support.mock_servers import mock_ollama
from support.runs import ROOT, run_cli, write_file

MARKER = "Zq7Xw9"  # part of every planted key, so that a truncated key is found too
FORMATTED_KEY = "sk-proj-" + MARKER * 25
ENVIRONMENT_KEY, CONFIG_KEY, SETTING_KEY = (f"{MARKER}{name}" for name in ("env", "cfg", "set"))
CONTROLLER = f"""
import os
import config

def control(greenhouse, model, api_key="", data=""):
    assert config.API_KEY.endswith("cfg") and api_key.endswith("set") and os.path.isfile(data)
    keys = [config.API_KEY, api_key, os.environ["WEATHER_API_TOKEN"], "{FORMATTED_KEY}"]
    text = f"401 in {{__file__}}: {{keys}} {{os.environ['PRIVATE_PATH']}}"
    greenhouse.send_message(text)
    greenhouse.send_message(keys[3] * 20)
    greenhouse.irrigate(keys[3], minutes=5)
    greenhouse.call(keys[0], {{keys[1]: keys[2]}})
    model.complete([{{"role": "user", "content": text}}])
    if os.environ.get("FAIL"):
        raise RuntimeError(text)
    return text
"""


@pytest.fixture(autouse=True)
def planted_environment(monkeypatch):
    monkeypatch.setenv("WEATHER_API_TOKEN", ENVIRONMENT_KEY)
    monkeypatch.setenv("PRIVATE_PATH", str(ROOT.parent / MARKER / "data.csv"))
    monkeypatch.setattr(redaction, "_registered_secrets", set())


def write_controller(api_key=SETTING_KEY):
    write_file(
        "config.py", f'API_KEY = "{CONFIG_KEY}"\nDATA = "{Path.cwd().as_posix()}/data.csv"\n'
    )
    write_file("mine.py", CONTROLLER)
    write_file("data.csv", "1")
    return f"{Path.cwd() / 'mine.py'}:control:api_key={api_key},data={Path.cwd() / 'data.csv'}"


def assert_no_leak(*directories):
    files = [path for name in directories for path in Path(name).rglob("*") if path.is_file()]
    assert files
    for path in files:
        content = (path.as_posix().encode() + path.read_bytes()).lower()
        for private in (MARKER, str(Path.cwd())):
            assert private.lower().encode() not in content, (path, private)


def assert_verifies_without_keys(directory, monkeypatch):
    monkeypatch.delenv("WEATHER_API_TOKEN")
    monkeypatch.setattr(redaction, "_registered_secrets", set())
    verification = verify_directory(Path(directory))
    assert (verification.outcome, verification.error_messages) == ("verified", [])


def test_compare_planted_keys_stores_none_and_verifies(monkeypatch):
    options = ["--days", 1, "--seeds", 1, "--model", "mock", "--out", "r"]
    with mock_ollama([f"Invalid key {ENVIRONMENT_KEY}"]) as server:
        first = run_cli("compare", "-c", write_controller(), *options)
        request_count = len(server.requests)
        second = run_cli("compare", "-c", write_controller(f"{MARKER}new-set"), *options)
    assert (first.code, second.code) == (0, 0)
    assert len(server.requests) == request_count > 0
    assert not Path("r/earlier").exists()
    assert "config.py, mine.py, the setting api_key" in " ".join(first.out.split())
    assert run_cli("export", "r", "--out", "export/all.jsonl").code == 0
    run_cli("verify", "r", "--out", "gradebook")
    assert_no_leak("r", "export", "gradebook")
    assert_verifies_without_keys("r", monkeypatch)


def test_sweep_exception_in_worker_stores_no_key(monkeypatch):
    monkeypatch.setenv("FAIL", "1")
    monkeypatch.setattr(scheduler, "POOL_THRESHOLD_S", -1)
    monkeypatch.setattr(scheduler, "MIN_TIMING_SAMPLE_S", 0)
    results = ghnorth.sweep([write_controller()], days=1, seeds=3, jobs=2)
    assert all("RuntimeError: 401" in error for error in results.metrics.error)
    assert_no_leak("results")


def test_sweep_python_objects_with_keys_stores_none(monkeypatch):
    access_token = CONFIG_KEY

    def control(greenhouse, headers, password=""):
        return f"{access_token} {headers} {password}"

    controller = ghnorth.controller(control, headers={"X-Api-Key": SETTING_KEY})
    vary = {"control.password": [f"{MARKER}pwd"]}
    ghnorth.sweep([controller], vary=vary, days=1, seeds=1, out="r").report()
    assert_no_leak("r")
    assert_verifies_without_keys("r", monkeypatch)


def test_run_key_in_prompt_and_custom_model_reply_verifies(monkeypatch):
    def generate_reply(messages, tools):
        if messages[-1]["role"] == "user":
            return [{"name": "send_message", "arguments": {"text": FORMATTED_KEY * 20}}]
        return f"Failed with {ENVIRONMENT_KEY}"

    write_file("prompt.txt", f"Irrigate. The key is {FORMATTED_KEY}.")
    ghnorth.run(
        ghnorth.controller("agent", model=generate_reply, prompt="prompt.txt"), days=1, out="r"
    )
    assert_no_leak("r")
    assert_verifies_without_keys("r", monkeypatch)


def test_client_runs_key_in_action_stores_none(monkeypatch):
    experiment = build_experiment(
        ExperimentRequest.from_options(command="mcp", days=1, seeds=1, label=FORMATTED_KEY)
    )
    with ExitStack() as resources:
        runs = ClientRuns(experiment, list(experiment.iter_runs()), Path("r"), resources)
        runs.call_tool("send_message", {"text": FORMATTED_KEY})
        assert_no_leak("r")
        while runs.run.round:
            runs.end_round(ENVIRONMENT_KEY)
    assert_no_leak("r")
    assert_verifies_without_keys("r", monkeypatch)


@pytest.mark.parametrize(
    "key",
    [
        "sk-ant-api03-" + "aB3" * 30,
        "AIza" + "aB3-_" * 7,
        "hf_" + "aB" * 17,
        "ghp_" + "aB3" * 12,
        "AKIA" + "A2" * 8,
        "eyJ" + "a" * 12 + ".eyJ" + "b" * 12 + ".c1",
        "-----BEGIN " + "RSA PRIVATE KEY-----\nMIIE+/=\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_redact_text_known_format_returns_marker(key):
    assert redact_text(f"key='{key}'.") == "key='[secret]'."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://ann:pw@example.org/v1", "https://[secret]@example.org/v1"),
        ("Bearer abcdef0123456789abcd.", "Bearer [secret]."),
        ("/Users/ann/lab/a.py", "~/lab/a.py"),
        (r"'C:\\Users\\ann\\a.py'", r"'~\\a.py'"),
    ],
)
def test_redact_text_login_or_home_directory_returns_replacement(text, expected):
    assert redact_text(text) == expected


@pytest.mark.parametrize(
    "source",
    [
        'api_key = os.environ["OPENAI_API_KEY"]',
        'client = OpenAI(api_key="ollama", base_url="http://localhost:11434/v1")',
        'sort_key = "zone_1_moisture_pct"; token = "irrigate"',
        'API_KEY_NAME = "OPENAI_API_KEY"; fields = ["password", "username"]',
        "# a risk-adjusted-irrigation-threshold-2025 and sk-learn-compatible-estimator-v2",
        "# The greenhouse has a Bearer of news at https://example.org/home/page.",
    ],
)
def test_redact_source_ordinary_code_is_unchanged(source, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "greenhouse")
    assert redact_source(source) == source


@pytest.mark.parametrize(
    "template",
    [
        'API_KEY: str = "{}"',
        "os.environ['AZURE_KEY'] = '{}'",
        'os.environ.setdefault("AZURE_KEY", "{}")',
        'connect(password="{}")',
        'CONFIG = {{"token": "{}"}}',
    ],
)
def test_redact_source_assigned_literal_returns_marker(template):
    assert redact_source(template.format("0f" * 16)) == template.format("[secret]")


@pytest.mark.parametrize(
    ("name", "value"), [("max_tokens", 10**9), ("key", "moisture"), ("route", "/v1/chat/done")]
)
def test_redact_setting_ordinary_value_is_unchanged(name, value):
    assert redact_setting(name, value) == value


def test_redact_json_lines_escaped_secret_returns_valid_json(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", 'p"\\é-12345')
    line = json.dumps({"text": 'a\np"\\é-12345'}).encode()
    assert json.loads(redact_json_lines(line)) == {"text": "a\n[secret]"}


def test_redact_source_bundled_code_and_scenarios_are_unchanged():
    patterns = ("examples/*.py", "ghnorth/starter/*.py", "scenarios/**/*.toml")
    texts = [path.read_text("utf-8") for pattern in patterns for path in ROOT.glob(pattern)]
    assert texts
    assert list(map(redact_source, texts)) == texts
