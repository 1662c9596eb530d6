"""The ways in: a wheel, a git URL, the image's steps, compose, the demo and the doctor."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from app.core.settings import Settings
from tests.conftest import ROOT, program
from tests.support.gateway import API_KEY, NARTHEX, STDIO_SERVER, Gateway, eventually

UV = str(Path(sys.executable).parent / "uv")


def sh(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("way", ["wheel", "git", "image"])
def test_an_install_serves_the_demo_from_an_empty_folder(launch, tmp_path, way):
    source, dockerfile = tmp_path / "source", (ROOT / "Dockerfile").read_text()
    shutil.copytree(ROOT / "app", source / "app", ignore=shutil.ignore_patterns("__pycache__"))
    for name in re.search(r"^COPY (.*) \./$", dockerfile, re.MULTILINE)[1].split():
        shutil.copy(ROOT / name, source)
    arguments = re.search(r"RUN pip install --no-cache-dir (.*)", dockerfile)[1].replace('"', "").split()
    if way == "wheel":
        sh(UV, "build", "--wheel", cwd=source)
        arguments = [*arguments[:2], *map(str, source.glob("dist/*.whl"))]
    elif way == "git":
        for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
            sh(program("git"), *command.split(), cwd=source)
        arguments = [*arguments[:2], f"git+{source.as_uri()}"]
    sh(UV, "venv", "--python", sys.executable, tmp_path / "venv")
    sh(UV, "pip", "install", "--python", tmp_path / "venv", *arguments, cwd=source)
    shutil.rmtree(source)

    unset = dict.fromkeys(["NARTHEX_MODEL", "OPENAI_API_KEY", "OPENAI_BASE_URL"])
    command = [str(tmp_path / "venv/bin/narthex"), "serve", "--demo"]
    gateway = launch(servers={}, env=unset | {"PATH": os.defpath}, command=command)
    assert "rule-based" in gateway.ask("Hello").text
    eventually(gateway.tools)
    assert gateway.ask("What is 2 + 3?").of("tool_result")[0]["content"] == "5"
    saving = gateway.send("Save a note: buy milk")
    gateway.decide(saving.until("approval_required"))
    saving.finish()
    assert "buy milk" in gateway.ask("List my notes").text
    assert gateway.http.get("/docs/assets/docs.js").status_code == 200


def test_compose(tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    service = json.loads(sh(program("docker-compose"), "config", "--format", "json", cwd=tmp_path))["services"][
        "narthex"
    ]
    assert ([port["host_ip"] for port in service["ports"]], service["init"]) == (["127.0.0.1"], True)
    assert "narthex" in service["environment"]["NARTHEX_ALLOWED_HOSTS"].split(",")
    assert [(volume["type"], volume["target"]) for volume in service["volumes"]] == [
        ("bind", "/config"),
        ("volume", "/data"),
    ]


def test_the_cluster_profile_shows_only_its_proxy(tmp_path):
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    services = json.loads(sh(program("docker-compose"), "config", "--format", "json", "proxy", cwd=tmp_path))[
        "services"
    ]
    published = {name: [port["host_ip"] for port in service.get("ports", ())] for name, service in services.items()}
    assert published == {"proxy": ["127.0.0.1"], "replica-1": [], "replica-2": [], "postgres": [], "temporal": []}
    given = {
        name.lower().removeprefix("narthex_"): value
        for name, value in services["replica-1"]["environment"].items()
        if name.startswith("NARTHEX_")
    }
    assert Settings(**given).database == "postgresql://narthex@postgres/narthex"


def command(name, gateway):
    port = ["--port", str(gateway.port)] * (name == "serve")
    done = subprocess.run([NARTHEX, name, *port], cwd=gateway.folder, env=gateway.env, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def test_the_doctor_passes_the_shipped_config_with_a_key_from_dot_env(model, tmp_path):
    files = {"mcp.json": (ROOT / "mcp.json").read_text(), ".env": "\ufeffNARTHEX_MODEL=openai-chat:scripted\r\n"}
    status, report = command("doctor", Gateway(tmp_path, model, env={"NARTHEX_MODEL": None}, files=files))
    assert (status, re.findall(r"ok +server (\w+)", report), "scripted answers" in report) == (0, ["example"], True)


def test_the_doctor_says_how_to_mend_and_suggests_rules(model, tmp_path):
    names = ["get_issue", "listRepos", "get_or_create_label", "delete_issue"]
    (tmp_path / "tools.json").write_text(json.dumps([{"name": name, "inputSchema": {}} for name in names]))
    servers = {
        "t": STDIO_SERVER | {"args": [*STDIO_SERVER["args"], "tools.json"], "trust": True},
        "lost": {"command": "nope"},
    }
    status, report = command(
        "doctor", Gateway(tmp_path, model, servers=servers, env={"NARTHEX_MODEL": "openai-chat:broken"})
    )
    assert (status, API_KEY in report) == (1, False)
    assert all(
        advice in report for advice in ("Check the provider's key", "'nope' or its folder", "`trust` is ignored")
    )
    suggested = yaml.safe_load(report[report.index("approvals:\n") :])
    assert suggested == {"approvals": [{"tools": ["t_get_issue", "t_listRepos"], "rule": "read_only"}]}


@pytest.mark.parametrize("name", ["serve", "doctor"])
def test_a_bad_config_is_one_plain_line(model, tmp_path, name):
    gateway = Gateway(
        tmp_path, model, {"agents": {"a": {"python": "mine.py:suport"}}}, files={"mine.py": "support = 1"}
    )
    status, report = command(name, gateway)
    assert (status, len(report.splitlines())) == (1, 1)
    assert "narthex.yaml: agents.a.python: mine.py has no 'suport'. Did you mean 'support'?" in report
