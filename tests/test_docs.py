import json
import re
import subprocess
import sys
from typing import get_args

import pytest

from app.agents.profiles import Profile
from app.catalog.builtin import BUILTIN
from app.catalog.loader import read_config, read_shared
from app.catalog.specs import AgentSpec, Config
from app.core.errors import NarthexError
from app.core.events import Event
from app.core.run import Limits
from app.core.settings import Settings
from app.guardrails.spec import GuardrailsSpec, GuardRule
from app.knowledge.spec import DocumentsSpec, GraphSpec, MediaSpec
from app.orchestration.spec import OrchestratorSpec
from app.sandbox.spec import SandboxSpec
from app.team.spec import Budget, OidcSpec, RateLimit, Retention, Tenant, WebhookSpec
from app.team.timetable import ScheduleSpec
from app.tools.mcp.config import read_servers
from app.tools.openapi.spec import ApiSpec
from tests.conftest import ROOT, program, require
from tests.support.gateway import TOKEN, clean_environment
from tests.support.model import call, script

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
TEAM_SPECS = (Tenant, OidcSpec, Budget, RateLimit, WebhookSpec, Retention, ScheduleSpec, GuardrailsSpec, GuardRule)
MANUAL = "\n".join(PAGES.values())


def codes(error):
    return [error.code, *(code for kind in error.__subclasses__() for code in codes(kind))]


def test_every_name_is_documented(gateway):
    names = [f"NARTHEX_{name.upper()}" for name in Settings.model_fields]
    names += [
        *AgentSpec.model_fields,
        *Limits.model_fields,
        *Config.model_fields,
        *ApiSpec.model_fields,
        *SandboxSpec.model_fields,
        *OrchestratorSpec.model_fields,
        *Profile.model_fields,
        *DocumentsSpec.model_fields,
        *MediaSpec.model_fields,
        *GraphSpec.model_fields,
        *(key for spec in TEAM_SPECS for key in spec.model_fields),
        *(key for operator in BUILTIN.operators for key in operator.keys),
        *(name for file in map(read_shared, BUILTIN.files) for name in (*file.flows, *file.specialists)),
        *codes(NarthexError),
    ]
    names += [event.type for event in get_args(get_args(Event)[0])]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []
    routes = [re.sub(r"\{\w+\}", "{id}", path) for path in gateway.get("/openapi.json")["paths"]]
    assert [route for route in routes if route not in MANUAL] == []


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            assert (target := (page.parent / file).resolve()).exists(), file
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in PAGES[target].lower(), anchor


def test_the_config_examples_load(tmp_path):
    for example in re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL):
        (tmp_path / "narthex.yaml").write_text(example)
        assert read_config(tmp_path / "narthex.yaml").model_fields_set
    for example in re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL):
        (tmp_path / "mcp.json").write_text(example)
        assert all(entry.config for entry in read_servers(tmp_path / "mcp.json", {"TICKETS_TOKEN": "t"}).values())


def test_the_flows_and_the_python_in_the_docs_run(tmp_path):
    env = clean_environment() | {"NARTHEX_OFFLINE": "1"}
    pages = "".join(PAGES[ROOT / f"docs/{page}.md"] for page in ("flows", "patterns", "retrieval"))
    configs, programs = (
        re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)
        for kind, text in (("yaml", pages), ("python", PAGES[ROOT / "docs/python.md"]))
    )
    for config in configs:
        (tmp_path / "narthex.yaml").write_text(config)
        done = subprocess.run(
            [sys.executable, "-c", "\n".join(programs)], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.stdout == "WE HAVE MOVED\n", done.stderr


def test_the_support_example(launch):
    gateway = launch(env={"NARTHEX_CONFIG_DIR": str(ROOT / "examples/support")})
    order = {"order": "A1"}
    for agent, query, output in [
        ("support", script(call(("refund", order)), call(("order_status", order))), "Refunded. | refunded"),
        ("announce", "we have moved.", "Dear customers, we have moved."),
    ]:
        stream = gateway.send(query, agent=agent)
        gateway.decide(stream.until("approval_required"))
        assert stream.finish().last["output"] == output


@pytest.mark.parametrize("page", ["openai", "acp", "a2a", "mcp-server", "vercel", "ag-ui"])
def test_the_client_snippets_run(gateway, line, page):
    language, code = re.search(r"```(python|js)\n(.*?)```", PAGES[ROOT / f"docs/{page}.md"], re.DOTALL).groups()
    code = code.replace(":8000", f":{gateway.port}").replace("What is 2 + 3?", "Hello")
    code = code.replace('"Save a note: buy milk"', json.dumps(script(call(("t_write", {"line": line})))))
    command = [sys.executable, "-c", code]
    if language == "js":
        require((ROOT / "tests/node/node_modules/ai").exists(), "the packages of tests/node")
        command = [program("node"), "--input-type=module", "-e", f"const token = '{TOKEN}';\n{code}"]
    env = clean_environment() | {"NARTHEX_TOKEN": TOKEN, "NARTHEX_KEY": gateway.member("agent").token}
    done = subprocess.run(command, cwd=ROOT / "tests/node", env=env, capture_output=True, text=True)
    assert (done.stdout.strip(), gateway.effects(line)) == (("", 1) if page == "ag-ui" else ("ok", 0)), done.stderr
