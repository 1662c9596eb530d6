import json
import random
import re
from pathlib import Path

import pytest

from app.catalog.loader import read_config
from app.core.errors import ConfigError
from app.core.redaction import Redactor
from app.core.settings import Settings
from app.tools.mcp.config import read_servers
from app.tools.mcp.masking import masked, secrets_of
from app.tools.mcp.names import name_for, prefixes_for

ENVIRONMENT = {"V": "value", "EMPTY": "", "API_KEY": "from-input"}


@pytest.fixture
def servers(tmp_path):
    def read(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "mcp.json").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_servers(tmp_path / "mcp.json", ENVIRONMENT)

    return read


@pytest.fixture
def entry(servers):
    return lambda written: servers({"mcpServers": {"s": written}})["s"]


@pytest.mark.parametrize(
    "text",
    [
        *(
            f'{{"{root}": {{"s": {{"command": "run"}}}}}}'
            for root in ("mcpServers", "servers", "context_servers", "mcp")
        ),
        '{"mcp": {"inputs": [], "servers": {"s": {"command": "run"}}}}',
        '\ufeff// Mine\r\n{"servers": {/* local */ "s": {"command": "run",},},}\r\n',
    ],
)
def test_roots_comments_commas_and_a_bom(servers, text):
    assert servers(text)["s"].config.command == "run"


@pytest.mark.parametrize(
    "written",
    [
        {"command": "run", "args": ["a b", 8080], "env": {"K": 1}},
        {"type": "stdio", "command": "run 'a b' 8080", "env": {"K": "1"}, "timeout": 60000, "autoApprove": ["x"]},
        {"type": "local", "command": ["run", "a b", "8080"], "environment": {"K": "1"}, "enabled": True},
        {"source": "custom", "command": {"path": "run", "args": ["a b", "8080"], "env": {"K": "1"}}},
        {"command": "run", "args": ["a b", "8080"], "envFile": "${workspaceFolder}/vars", "env": None},
    ],
)
def test_commands(entry, tmp_path, written):
    (tmp_path / "vars").write_text("\ufeffK=1\r\n")
    config = entry(written).config
    assert (config.type, config.command, config.args, config.env) == ("stdio", "run", ["a b", "8080"], {"K": "1"})
    assert (config.cwd, config.timeout_seconds) == (str(tmp_path), None)


@pytest.mark.parametrize(
    ("key", "spelled", "transport"),
    [
        ("url", None, None),
        ("serverUrl", None, None),
        ("url", "remote", None),
        ("httpUrl", None, "http"),
        *(("url", spelled, "http") for spelled in ("http", "streamable-http", "streamableHttp")),
        ("url", "sse", "sse"),
    ],
)
def test_addresses(entry, key, spelled, transport):
    config = entry({key: "https://mcp.example/${V}", "type": spelled, "headers": {"A": "{env:V}"}}).config
    assert (config.type, config.url, config.headers) == (transport, "https://mcp.example/value", {"A": "value"})


def test_variables(entry, tmp_path):
    written = "${V} ${env:V} {env:V} ${NO:-a:b} ${EMPTY:-c} ${input:api-key} ${workspaceFolder} ${userHome} $V"
    config = entry({"command": "run", "args": [written], "cwd": "${V}"}).config
    assert config.args == [f"value value value a:b c from-input {tmp_path} {Path.home()} $V"]
    assert config.cwd == str(tmp_path / "value")


@pytest.mark.parametrize("switch", [{"disabled": True}, {"enabled": False}, {"disabled": "${OFF:-true}"}])
def test_a_disabled_server_is_not_even_checked(entry, switch):
    found = entry({"command": "${UNSET}"} | switch)
    assert (found.config, found.error) == (None, None)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("run", "object"),
        ({}, "`command`"),
        ({"command": "run", "args": "a"}, "args"),
        ({"command": "run", "env": {"A": "${UNSET}"}}, "UNSET"),
        ({"command": "run", "envFile": "absent"}, "absent"),
        ({"command": "run", "exludeTools": ["a"]}, "Did you mean 'excludeTools'"),
        ({"url": "mcp.example"}, "http://"),
        ({"url": "https://mcp.example", "type": "htttp"}, "Did you mean 'http'"),
    ],
)
def test_a_bad_entry_fails_alone(servers, written, cause):
    found = servers({"mcpServers": {"bad": written, "good": {"command": "run"}}})
    assert cause in found["bad"].error and found["good"].config


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n"mcpServers": {"a" {}}}', "line 2"),
        ('{"mcpservers": {}}', "Did you mean 'mcpServers'"),
        ('{"servers": {"a": {}, "a": {}}}', "Duplicate"),
        ("[]", "object"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_named(servers, content, cause):
    with pytest.raises(ConfigError, match=f"mcp.json.*{cause}"):
        servers(content)


@pytest.mark.parametrize(
    "written",
    [
        {"env": {"ANYTHING": "hunter2"}},
        {"command": {"path": "run", "env": {"A": "hunter2"}}},
        {"headers": {"X-Thing": "hunter2"}},
        {"args": ["--api-key", "hunter2"]},
        {"args": ["--token=hunter2"]},
        {"args": ["-e", "A=hunter2"]},
        {"args": ["--header", "Authorization: Bearer hunter2"]},
        {"args": ["postgresql://me:hunter2@db/app"]},
        {"args": ["postgresql://me:a@b/hunter2@db/app"]},
        {"args": ["--config", '{"apiKey":"hunter2"}']},
        {"args": ["--headers", '{"Authorization": "Bearer hunter2"}']},
        {"command": "docker run -e THING=hunter2 image"},
        {"command": "run --password hunter2"},
        {"url": "https://mcp.example/mcp?k=hunter2"},
        {"url": "https://mcp.example/s/hunter2hunter2hunter2/mcp"},
        {"oauth": {"clientSecret": "hunter2"}},
    ],
)
def test_secrets_are_masked(written):
    shown = json.dumps(masked(written, Redactor()))
    assert "hunter2" not in shown and "***" in shown


def test_a_token_is_a_secret_under_any_name_and_an_ordinary_value_is_not(entry):
    env = {"A": "ghp_0123456789abcdefABCDEF", "PROJECT": "acme-billing-2026"}
    assert secrets_of(entry({"command": "run", "env": env}).config) == [env["A"]]


def test_names_are_legal_unique_and_independent_of_order():
    seed = random.Random(1)

    def word():
        return "".join(seed.choices(["a", "_", ".", " ", "é", "1", "narthex", "b" * 30], k=seed.randint(1, 3)))

    for _ in range(300):
        servers, tools = list({word() for _ in range(6)}), {word() for _ in range(12)}
        prefixes = prefixes_for(servers)
        names = [name_for(prefix, tool, prefixes.values()) for prefix in prefixes.values() for tool in tools]
        assert len(set(names)) == len(names) and prefixes == prefixes_for(servers[::-1])
        assert all(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name) for name in names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent: {}", "agent: unknown key. Did you mean 'agents'?"),
        ("agents: {a: {instruction: x}}", "agents.a.instruction: unknown key. Did you mean 'instructions'?"),
        ("agents: {a: {model_settings: {temprature: 1}}}", "Did you mean 'temperature'?"),
        ("agents: {a: {output_schema: {type: objet}}}", "agents.a.output_schema"),
        (
            "approvals: [{tools: x, rule: readonly}]",
            "approvals.0.rule: 'readonly' is not valid. Did you mean 'read_only'?",
        ),
        ("approvals: [{tool: x, rule: deny}]", "Did you mean 'tools'?"),
        ("approvals: []\napprovals: []", "line 2: 'approvals' is given twice"),
        ("agents: {a: {model: 'opnai:gpt'}}", "agents.a.model: no provider 'opnai'. Did you mean 'openai'?"),
        ("agents: {a: {model_settings: {timeout: 30s}}}", "'timeout' must be a number"),
        ("approvals:\n- tools: *_delete", "in quotes"),
        ("agents:\n  a:\n    model:\u00a0x", "no-break space"),
        ("limits: {token: 1}", "Did you mean 'tokens'?"),
        ("agents:\n\ta: {}", "line 2"),
    ],
)
def test_a_mistake_in_the_yaml_names_the_file_the_key_and_the_nearest_name(tmp_path, text, message):
    (tmp_path / "narthex.yaml").write_text(text)
    with pytest.raises(ConfigError, match=f"narthex.yaml.*{re.escape(message)}"):
        read_config(tmp_path / "narthex.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_save_it(tmp_path, encoding):
    (tmp_path / "narthex.yaml").write_text("agents:\r\n  a:\r\n  b: {instructions: é}\r\napprovals:\r\n", encoding)
    agents = read_config(tmp_path / "narthex.yaml").agents
    assert (list(agents), agents["b"].instructions) == (["assistant", "a", "b"], "é")


def test_settings_name_the_variable_and_hide_secrets(monkeypatch):
    monkeypatch.setenv("NARTHEX_TOKEN", "hunter2")
    assert "hunter2" not in repr(Settings.load())
    monkeypatch.setenv("NARTHEX_DATABASE_URL", "mysql://me:hunter2@db/app")
    with pytest.raises(ConfigError, match=r"^NARTHEX_DATABASE_URL: use sqlite:"):
        Settings.load()
