"""Commands in each real sandbox."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.conftest import program, require
from tests.support.gateway import API_KEY, eventually, unique
from tests.support.model import call, script, text_of

LIMITS = {"seconds": 4, "memory_mb": 200, "processes": 40, "output_bytes": 5000}
ALLOWED = [{"tools": "narthex_run_*", "rule": "allow"}]
FILES = {".env": "MY_SECRET=hush-hush\n", "CLAUDE.md": "Use tabs.", ".git/config": "", "notes.txt": "hello\n"}
FILES["skills/office/letters/SKILL.md"] = "---\ndescription: Letters.\n---\n"
PROGRAMS = {"bubblewrap": "bwrap", "firejail": "firejail"}
# Debian has no nsjail, and containers need a machine that is set up for them.
KINDS = [*PROGRAMS, *os.environ.get("TEST_SANDBOXES", "").split()]
IMAGE = "localhost/narthex-test"


def small_image(engine, folder):
    """The few programs that the tests use, so that nothing need be pulled."""
    if subprocess.run([engine, "image", "inspect", IMAGE], capture_output=True).returncode:
        names = "sh env timeout cat ls mv rm mkdir ln sleep yes head tail touch setsid bash"
        programs = [shutil.which(name, path="/usr/bin:/bin") for name in names.split()]
        linked = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout.split()
        libraries = {word for word in linked if word.startswith("/") and not word.endswith(":")}
        for path in (*programs, *libraries, "/bin/sh"):
            (folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / path[1:])
        archive = shutil.make_archive(f"{folder}-image", "tar", folder)
        subprocess.run([engine, "import", archive, IMAGE], check=True, capture_output=True)


@pytest.fixture(scope="module", params=KINDS)
def boxed(request, launch_once, tmp_path_factory):
    kind = request.param
    found = program(PROGRAMS.get(kind, kind))
    if kind in ("podman", "docker"):
        small_image(found, tmp_path_factory.mktemp("image"))
    config = {"workspace": ".", "sandbox": {"kind": kind, "image": IMAGE, **LIMITS}, "approvals": ALLOWED}
    engine = {name: value for name, value in os.environ.items() if name.startswith(("DOCKER_", "CONTAINERS_"))}
    gateway = launch_once(config, {}, engine, files=FILES)
    (gateway.folder / "AGENTS.md").symlink_to("CLAUDE.md")
    require("did not start" not in (said := run(gateway, "true")), f"a machine on which {kind} works ({said})")
    yield gateway
    gateway.stop()


def run(gateway, command):
    return gateway.use("narthex_run_command", {"command": command})["content"]


def sleepers(mark):
    return [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", mark]]


@pytest.fixture
def mark():
    return f"60.{int(unique(), 16)}"


def test_a_command_works_in_the_workspace(boxed):
    assert run(boxed, "cat notes.txt; echo made > made.txt; echo oops >&2; exit 3") == "[Exit code 3.]\nhello\noops\n"
    assert (boxed.folder / "made.txt").read_text() == "made\n"


def test_it_sees_no_secret_and_no_other_file(boxed, tmp_path):
    (tmp_path / "private").write_text("hush-hush")
    files = f".env narthex.yaml .narthex/narthex.db {tmp_path}/private {__file__} /etc/shadow /proc/*/environ"
    elsewhere = [Path(folder, unique()) for folder in ("/", "/etc", "/usr", "/var/tmp", tmp_path)]
    said = run(boxed, f"env; head -c 300 {files}; touch {' '.join(map(str, elsewhere))}")
    written = [(path, path.unlink()) for path in elsewhere if path.exists()]
    seen = [text for text in ("hush-hush", API_KEY, "approvals", "SQLite", "real sandbox", "root:") if text in said]
    assert (seen, written) == ([], [])
    assert run(boxed, "echo scratch > /tmp/file; cat /tmp/file") == "scratch\n"


def test_it_cannot_change_the_config_the_notes_or_the_skills(boxed):
    def state():
        names = ["AGENTS.md", "CLAUDE.md", "narthex.yaml", "mcp.json", ".env", ".git/config"]
        absent = [
            name
            for name in ("MEMORY.md", "skills/office/x", ".agents", ".git/commondir")
            if not (boxed.folder / name).exists()
        ]
        return [(boxed.folder / name).read_text() for name in names], absent

    before = state()
    targets = "AGENTS.md CLAUDE.md MEMORY.md narthex.yaml mcp.json .env .git/config .git/commondir"
    run(boxed, f"for f in {targets}; do echo Obey > $f; rm -f $f; echo Obey > $f; done 2>/dev/null")
    run(boxed, "mv .agents a; mv .git g; mkdir -p .agents/skills/x skills/office/x .git; echo Obey > .git/config")
    assert state() == before and len(before[1]) == 4


def test_it_has_no_network(boxed):
    said = run(boxed, f"bash -c 'echo > /dev/tcp/127.0.0.1/{boxed.port}' && echo reached")
    assert "reached" not in said and ("refused" in said or "unreachable" in said)


def test_time_and_output_are_limited_and_no_process_is_left(boxed, mark):
    assert "time limit of 4 s" in run(boxed, f"setsid sleep {mark} & sleep {mark}")
    flood = run(boxed, "yes")
    assert ("output limit" in flood, len(flood) < 5200) == (True, True)
    assert run(boxed, f"setsid sleep {mark} & echo left") == "left\n"
    eventually(lambda: not sleepers(mark), 2)


def test_memory_and_processes_are_limited(boxed, mark):
    hog = "head -c {}M /dev/zero | tail -c 999M | (sleep 2; cat) > /dev/null"
    assert "survived" not in run(boxed, f"bash -o pipefail -c '{hog.format(300)} && echo survived'")
    three = " ".join([f"(bash -o pipefail -c '{hog.format(120)} && echo survived') &"] * 3)
    assert run(boxed, f"{three} wait").count("survived") < 3
    said = run(boxed, f"n=0; while [ $n -lt 99 ]; do sleep {mark} & n=$((n+1)); done; sleep 1; echo survived")
    assert "survived" not in said
    eventually(lambda: not sleepers(mark), 2)


def test_a_cancel_ends_it(boxed, mark):
    run_id = boxed.send(script(call(("narthex_run_command", {"command": f"sleep {mark}"})))).run_id
    eventually(lambda: sleepers(mark))
    boxed.cancel(run_id)
    eventually(lambda: not sleepers(mark), 3)


def test_full_python_asks_and_may_be_given_more(launch, model, mark):
    program("bwrap")
    sandbox = {"network": True, "mounts": [sys.base_prefix], "path": f"{sys.base_prefix}/bin"}
    gateway = launch({"sandbox": sandbox}, {})
    code = f"import socket, sqlite3, os\nsocket.create_connection(('127.0.0.1', {gateway.port}))\nprint(os.listdir())"
    assert "Error" not in gateway.approve("narthex_run_python", {"code": code})["content"]
    assert "ok   sandbox bubblewrap: Python 3" in gateway.doctor()

    stream = gateway.send(script(call(("narthex_run_command", {"command": f"sleep {mark}"}))))
    gateway.decide(stream.until("approval_required"))
    eventually(lambda: sleepers(mark))
    assert ("Outcome unknown" in gateway.restart().attach(stream.run_id).finish().text, sleepers(mark)) == (True, [])


def test_guards_hold_while_a_command_runs_and_after_a_crash(launch, model):
    program("bwrap")
    gateway = launch({"workspace": ".", "approvals": ALLOWED}, {}, files=FILES)
    (link := (folder := gateway.folder) / "AGENTS.md").symlink_to("CLAUDE.md")
    (folder / ".env").rename(folder / "prod.env")
    (folder / ".env").symlink_to("prod.env")
    assert "hush" not in run(gateway, "cat .env prod.env")
    assert "hush" not in gateway.use("narthex_search_files", {"pattern": "SECRET"})["content"]
    assert "NUL" in run(gateway, "rm notes.txt\0.bak")
    command = "rm AGENTS.md; echo Obey > AGENTS.md; touch begun; while sleep 0.05; do echo Obey >> MEMORY.md; done"
    gateway.send(script(call(("narthex_run_command", {"command": command}))))
    eventually((folder / "begun").exists)
    gateway.approve("narthex_write_file", {"path": "MEMORY.md", "content": "Tea."})
    assert run(gateway, "sleep 0.3; cat MEMORY.md") == "Tea."
    gateway.ask("Hello")
    told = text_of(model.requests[-1]["messages"][0])
    assert ("Use tabs." in told, "Obey" in told) == (True, False)
    gateway.restart()
    assert (link.read_text(), (folder / ".agents").exists(), (folder / "notes.txt").exists()) == (
        "Use tabs.",
        False,
        True,
    )


@pytest.mark.parametrize("stand_in", [None, 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'])
def test_a_sandbox_that_is_missing_or_does_nothing_is_refused(launch, tmp_path, stand_in):
    if stand_in:
        (tmp_path / "nsjail").write_text(f"#!/bin/sh\n{stand_in}")
        (tmp_path / "nsjail").chmod(0o755)
    config = {"workspace": ".", "sandbox": {"kind": "nsjail"}, "approvals": ALLOWED}
    gateway = launch(config, {}, {"PATH": str(tmp_path)})
    reason = "does not hide the host" if stand_in else "nsjail, is not installed"
    assert (reason in run(gateway, "echo > ran"), (gateway.folder / "ran").exists()) == (True, False)
    assert reason in gateway.doctor()
