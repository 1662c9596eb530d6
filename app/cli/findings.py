"""What `narthex doctor` finds of the APIs, skills, workspace, sandbox and tool search, and of what names them."""

from collections.abc import AsyncIterator, Iterator, Mapping

from app.agents.kit import MOST_FIXED
from app.agents.models import can_search
from app.agents.step import AgentStep
from app.catalog.library import Library
from app.core.errors import NoModel, Unavailable
from app.core.globs import matches
from app.tools.toolbox import Equipment
from app.tools.workspace.notes import NOTES, read_note

Finding = tuple[str, str]


async def examine_tools(library: Library, agents: Mapping[str, AgentStep]) -> AsyncIterator[Finding]:
    for name, api in library.toolbox.apis.items():
        await api.tried.wait()
        yield ("FAIL", f"API {name}: {api.error}") if api.error else ("ok", f"API {name}: {len(api.tools)} tools")
        for route, reason in api.left_out.items():
            yield "note", f"API {name}: {route} is left out, because {reason}"
    for finding in (*_files(library.toolbox.equipment), *_wishes(library, agents)):
        yield finding
    if library.outfitter.commands:
        yield await _sandbox(library)
    if any(step.kit().searches for step in agents.values()):
        yield await _search(library)
    for name, step in agents.items():
        if step.kit().provider_search and not await _can_search(library, step):
            yield "note", f"agent {name}: its model has no web search. Set web.search to the URL of a SearXNG."


def _files(equipment: Equipment) -> Iterator[Finding]:
    if own := [name for name, skill in equipment.skills.items() if skill.by_default]:
        yield "ok", f"skills: {', '.join(own)}"
    for file, reason in equipment.broken_skills.items():
        yield "FAIL", f"skill {file} is left out: {reason}"
    if workspace := equipment.workspace:
        yield "ok", f"workspace {workspace.root}"
        if workspace.guards(workspace.root):
            yield "note", "workspace: it holds code that the gateway runs, so each write asks and commands can't write."
        for name in NOTES:
            try:
                read_note(workspace, name)
            except (OSError, ValueError) as error:
                yield "FAIL", f"workspace: {name} is left out: {error}"


def _wishes(library: Library, agents: Mapping[str, AgentStep]) -> Iterator[Finding]:
    tools, skills = library.toolbox.tools.values(), library.toolbox.equipment.skills.values()
    known = {
        "tools": [name for tool in tools for name in tool.names],
        "capabilities": [name for tool in tools for name in tool.capabilities],
        "skills": [name for skill in skills for name in (skill.name, *skill.groups)],
    }
    wanted = [(f"approvals.{position}", rule.tools, "tools") for position, rule in enumerate(library.services.rules)]
    for name, step in agents.items():
        wanted += [(f"agents.{name}.{kind}", getattr(step.wishes, kind) or [], kind) for kind in known]
        wanted.append((f"agents.{name}.pinned", list(step.wishes.pinned), "tools"))
        if not all(tool.name in step.kit().fixed for tool in (*step.kit().pinned, *step.wishes.delegates)):
            yield "note", f"agent {name}: only {MOST_FIXED} tools can be pinned, counting the gateway's own"
    for key, globs, kind in wanted:
        yield from (
            ("note", f"{key}: '{glob}' matches no {kind}") for glob in globs if not matches(known[kind], [glob])
        )


async def _sandbox(library: Library) -> Finding:
    commands = library.outfitter.commands
    assert commands
    try:
        outcome = await commands.run(["python3", "--version"])
    except (Unavailable, OSError) as error:
        return "FAIL", f"sandbox: {error}"
    return "ok", f"sandbox {commands.sandbox.spec.kind}: {'no python3' if outcome.code else outcome.output.strip()}"


async def _search(library: Library) -> Finding:
    try:
        await (await library.toolbox.search.embedder()).query("a test")
    except Exception as error:
        return "note", f"tool search is only lexical: {error}"
    return "ok", "tool search is hybrid"


async def _can_search(library: Library, step: AgentStep) -> bool:
    try:
        return can_search(await library.models.get(step.models[0]))
    except NoModel:
        return True
