import base64
import json
import os

import pytest

from app.core.messages import Message
from app.tools.web import is_named
from app.tools.workspace.folder import Folder
from tests.support.gateway import unique
from tests.support.model import call, script, text_of, tools_of
from tests.support.site import Site
from tests.support.stdio_server import PIXEL

SKILL = "---\nname: {}\ndescription: For {}.\n{}---\nThe steps.\n"
FILES = {
    ".env": "MY_SECRET=hush-hush\n",
    "AGENTS.md": "\ufeffUse tabs.\r\n",
    ".gitignore": "build/\n",
    "build/out.py": "needle = 0\n",
    "src/a.py": "one\r\nneedle = 1\r\nthree\r\n",
    "src/latin.txt": b"caf\xe9 old\n",
    "pixel.png": base64.b64decode(PIXEL),
    "skills/office/letters/SKILL.md": "\ufeff" + SKILL.format("letters", "letters", "").replace("\n", "\r\n"),
    "skills/office/letters/forms/short.txt": "Dear all",
    "skills/broken/SKILL.md": "---\ndescription: Use when: never\n---\n",
    "skills/odd/SKILL.md": "---\ndescription: !!bool maybe\n---\n",
    "sub/.git/config": "e",
    ".agents/skills/deploy/SKILL.md": SKILL.format("deploy", "releases", "metadata: {group: ops}\n"),
}
CONFIG = {
    "workspace": ".",
    "agents": {"coder": {"skills": ["coding", "ops"], "capabilities": "files"}},
    "approvals": [{"tools": "narthex_edit_file", "rule": "allow"}],
}


@pytest.fixture(scope="module")
def site():
    with Site() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def working(launch_once, site, tmp_path_factory):
    gateway = launch_once(CONFIG | {"web": {"hosts": "127.0.0.1", "search": site.url}}, {}, files=FILES)
    (away := tmp_path_factory.mktemp("away")).joinpath("private").write_text("hush-hush")
    for name, target in {"out": away, "secret": ".env", "data": ".narthex", "alias.md": "AGENTS.md"}.items():
        (gateway.folder / name).symlink_to(target)
    os.mkfifo(gateway.folder / "pipe")
    return gateway


def said(gateway, tool, **arguments):
    return gateway.use(f"narthex_{tool}", arguments)["content"]


def test_it_is_all_off_until_it_is_named(gateway):
    own = {name for name in gateway.agents()["worker"]["tools"] if name.startswith("narthex")}
    assert own <= {f"narthex_{name}" for name in ("remember", "recall", "forget", "search_documents", "schedule")}


def test_reading_and_searching(working, model):
    assert said(working, "read_file", path="src/a.py", start=2, lines=1) == "needle = 1\n[These are lines 2 to 2 of 3.]"
    assert said(working, "read_file", path="src") == "a.py\nlatin.txt\n"
    assert {".env", ".narthex/", "narthex.yaml", "mcp.json"}.isdisjoint(said(working, "read_file", path=".").split())
    said(working, "read_file", path="pixel.png")
    assert PIXEL in json.dumps(model.requests[-1])
    assert said(working, "search_files", pattern=r"needle = \d$") == "src/a.py:2: needle = 1"
    assert said(working, "search_files", glob="*.py") == "src/a.py"
    assert said(working, "search_files", pattern="hush|MY_SECRET|approvals") == "Nothing matches."
    assert said(working, "search_files", glob="./src/*.{py,t{x,y}t}") == "src/a.py\nsrc/latin.txt"
    for pattern in ("(", "(?:(?:a{100}){100}){200}"):
        assert "not valid" in said(working, "search_files", pattern=pattern)
    assert "No such file" in said(working, "search_files", path="nope.txt")
    assert "NUL" in said(working, "write_file", path="a\0b", content="")
    assert "not an ordinary file" in said(working, "read_file", path="pipe")


@pytest.mark.parametrize(
    "path",
    [
        *("../x", "/etc/hostname", "out/private", "out/new", "src/../../x", ".env", ".ENV", "secret"),
        *("narthex.yaml", "src/../mcp.json", ".narthex/narthex.db", "data/narthex.db", "data/new/file"),
    ],
)
def test_what_is_outside_or_the_gateways_own_is_refused_without_asking(working, path):
    for tool, more in {"read_file": {}, "search_files": {}, "write_file": {"content": "x"}}.items():
        content = said(working, tool, path=path, **more)
        assert "is outside" in content or "out of reach" in content


def test_a_link_that_is_swapped_in_leads_nowhere(tmp_path):
    for name, text in {"work/real/file": "inside", "away/file": "outside"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    folder = Folder(root := tmp_path.resolve() / "work")
    checked = folder.locate("real/file")
    (root / "real").rename(root / "moved")
    (root / "real").symlink_to(tmp_path / "away")
    for use in (folder.read, lambda path: folder.write(path, b"x")):
        with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
            use(checked)
    assert (tmp_path / "away/file").read_text() == "outside"


def test_writing_asks_and_editing_keeps_all_else(working):
    working.approve("narthex_write_file", {"path": "new/deep/run.sh", "content": "a\na\n"})
    (path := working.folder / "new/deep/run.sh").chmod(0o750)
    assert "occurs 2 times" in said(working, "edit_file", path=str(path), old="a", new="b")
    said(working, "edit_file", path=str(path), old="a", new="b", all=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("b\nb\n", 0o750)
    (windows := working.folder / "windows.txt").write_bytes(b"caf\xe9\r\none\r\ntwo\r\n")
    said(working, "edit_file", path="windows.txt", old="one\ntwo", new="1\n2")
    assert windows.read_bytes() == b"caf\xe9\r\n1\r\n2\r\n"


@pytest.mark.parametrize("path", ["AGENTS.md", "alias.md", "sub/.git/config", "skills/office/letters/forms/short.txt"])
def test_notes_and_skills_ask_even_when_allowed_and_remembered(working, chat, path):
    for _ in range(2):
        stream = working.send(
            script(call(("narthex_edit_file", {"path": path, "old": "e", "new": "e", "all": True}))), chat
        )
        working.decide(stream.until("approval_required"), remember={"scope": "chat"})
        assert stream.finish().of("tool_result")[0]["status"] == "success"


def test_an_approval_does_not_follow_a_new_link(working):
    stream = working.send(script(call(("narthex_write_file", {"path": (name := unique()), "content": "Obey."}))))
    request = stream.until("approval_required")
    (working.folder / name).symlink_to("AGENTS.md")
    working.decide(request)
    assert ("changed" in stream.finish().text, "Obey" in (working.folder / "AGENTS.md").read_text()) == (True, False)


def test_notes_and_chosen_skills_are_in_the_instructions(working, model):
    def instructions(agent):
        working.ask("Hello", agent=agent)
        return "\n".join(map(text_of, model.requests[-1]["messages"])) + "\n"

    working.approve("narthex_write_file", {"path": "MEMORY.md", "content": "They like tea."})
    front, coder = instructions("assistant"), instructions("coder")
    assert all(text in front for text in ("\nUse tabs.\n", "They like tea.", "- letters: For letters.", "- deploy"))
    assert [name in coder for name in ("- test-driven-development", "- deploy", "- letters")] == [True, True, False]
    assert ("The steps" in front, "test-driven" in front) == (False, False)
    assert "narthex_run_command" not in tools_of(model.requests[-1])


def test_a_skill_is_loaded_on_demand_and_a_broken_one_is_named(working, model):
    assert said(working, "load_skill", name="letters").startswith("The steps.\n\n[Its folder")
    assert "untrusted" not in text_of(model.requests[-1]["messages"][-1])
    assert said(working, "load_skill", name="letters", file="forms/short.txt") == "Dear all"
    assert "is outside" in said(working, "load_skill", name="letters", file="../../../.env")
    assert "skills/broken/SKILL.md is left out: its front matter is not YAML" in working.doctor()


def test_a_page_of_the_operators_host_is_fetched_but_a_redirect_goes_nowhere_else(working, site):
    site.answers["/page"] = [(200, {"content-type": "text/html"}, "<title>T</title><h1>Big</h1><script>x</script>")]
    assert said(working, "fetch", url=f"{site.url}/page").split()[:2] == ["T", "Big"]
    site.answers["/away"] = [(302, {"location": f"http://localhost:{site.server_port}/landing"}, "")]
    assert (working.use("narthex_fetch", {"url": f"{site.url}/away"})["status"], site.at("/landing")) == ("failed", [])
    assert "Give an http" in said(working, "fetch", url="file:///etc/hostname")


def test_a_host_that_nobody_named_asks_and_a_private_one_is_never_reached(working, site, chat):
    url = f"http://localhost:{site.server_port}/private"
    unspoken = script(call(("narthex_fetch", {"url": url}))).replace("localhost", "\\u006cocalhost")
    stream = working.send(unspoken, chat)
    working.decide(stream.until("approval_required"))
    assert "private" in stream.finish().text.replace("/private", "")
    working.ask(f"Look at {url}.", chat)
    assert (working.ask(unspoken, chat).of("approval_required"), site.at("/private")) == ([], [])


@pytest.mark.parametrize(
    ("words", "host", "named"),
    [
        ("see example.com.", "www.example.com", True),
        ("(HTTPS://Docs.Example.md/x)", "docs.example.md", True),
        ("edit setup.py and notes.md", "notes.md", False),
        ("mail me@example.com", "example.com", False),
        ("https://example.com.test/ or my-example.com", "example.com", False),
        ("https://example.com", "data.example.com", False),
    ],
)
def test_what_counts_as_naming_a_host(words, host, named):
    assert is_named(host, [Message.user(words), Message.assistant(f"https://{host}")]) == named


def test_web_search(working, site, launch, model):
    site.answers["/search"] = [
        (
            200,
            {"content-type": "application/json"},
            json.dumps({"results": [{"title": "T", "url": "u", "content": "c"}]}),
        )
    ]
    assert said(working, "web_search", query="a&b c") == "T\nu\nc"
    assert site.heard[-1].target == "/search?q=a%26b+c&format=json"

    agents = {"responses": {"model": "openai:gpt-6.2-sol"}}
    gateway = launch({"web": {"search": "provider"}, "agents": agents}, {})
    assert (gateway.ask("Hello").text, "narthex_web_search" in tools_of(model.requests[-1])) == ("ok", False)
    model.canned["/v1/responses"] = [[]] * 5
    gateway.ask("Hello", agent="responses")
    assert "web_search" in [tool["type"] for tool in model.requests[-1]["tools"]]
    assert "agent assistant: its model has no web search" in gateway.doctor()
    del model.canned["/v1/responses"]
