"""Turns the config into the gateway's own tools, and works out what they must be kept from."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import app
from app.catalog.builtin import FOLDER
from app.catalog.specs import Config
from app.core.errors import ConfigError
from app.core.settings import Settings
from app.core.spec import REFERENCE
from app.sandbox.spec import SandboxSpec
from app.tools import skills
from app.tools.mcp.config import Entry
from app.tools.scripts import script_tool
from app.tools.tool import Tool
from app.tools.toolbox import Equipment
from app.tools.web import Web, WebSpec
from app.tools.workshop import Workshop
from app.tools.workspace.fence import Fence
from app.tools.workspace.files import Files
from app.tools.workspace.folder import Folder, is_under, real_path
from app.tools.workspace.notes import NOTES

if TYPE_CHECKING:
    from app.tools.commands import Commands

WORKSPACE_SKILLS = ".agents/skills"


class Outfitter:
    """Its methods block."""

    def __init__(self, settings: Settings, config: Config, servers: Mapping[str, Entry], fence: Fence) -> None:
        self._settings, self._config, self._servers, self._fence = settings, config, servers, fence
        self._folder = settings.config_dir.resolve()

    @cached_property
    def workshop(self) -> Workshop:
        self._fence.recover()
        return Workshop(Files(self._workspace, self._fence) if self._workspace else None, self.commands)

    def equipment(self, of_plugins: Iterable[Tool]) -> Equipment:
        config, workspace, files = self._config, self._workspace, self.workshop.files
        own = [*(files.tools if files else ()), *of_plugins]
        own += [*self.commands.tools, script_tool(self.commands.sandbox.spec)] if self.commands else []
        own += Web(config.web or WebSpec()).tools if workspace or config.web else []
        has_program = self.commands.sandbox.has if self.commands else Equipment.has_program
        shares = {name: tenant.tools for name, tenant in config.tenants.items()}
        return Equipment(
            self._servers, config.openapi, config.approvals, own, workspace, *self._skills, has_program, shares
        )

    @cached_property
    def commands(self) -> "Commands | None":
        if not (self._config.sandbox or self._root):
            return None
        from app.sandbox.process import Sandbox  # here, to spare the memory of a gateway that has no sandbox
        from app.tools.commands import Commands

        spec = self._config.sandbox or SandboxSpec()
        readable = [self._existing(f"sandbox.mounts.{n}", name) for n, name in enumerate(spec.mounts)]
        readable += [skill.folder.root for skill in self._skills[0].values() if skill.by_default]
        return Commands(Sandbox(spec, self._settings.environment), self._workspace, self._fence, readable, self._hidden)

    def _path(self, name: str | Path) -> Path:
        return self._folder / Path(name).expanduser()

    def _existing(self, key: str, name: str) -> Path:
        if not (path := real_path(self._path(name))).exists():
            raise ConfigError(f"narthex.yaml: {key}: {path} does not exist.")
        return path

    @cached_property
    def _root(self) -> Path | None:
        if not self._config.workspace:
            return None
        root = self._existing("workspace", self._config.workspace)
        if not root.is_dir() or root == root.parent or is_under(root, [self._settings.data_dir.resolve()]):
            raise ConfigError("narthex.yaml: workspace: it must be a folder, other than / and the data folder.")
        return root

    @cached_property
    def _libraries(self) -> list[Path]:
        named = [self._existing(f"skills.{n}", name) for n, name in enumerate(self._config.skills)]
        return [*([self._root / WORKSPACE_SKILLS] if self._root else []), self._folder / "skills", *named]

    @cached_property
    def _skills(self) -> tuple[dict[str, skills.Skill], dict[Path, str]]:
        confined = {self._root / WORKSPACE_SKILLS: self._root} if self._root else {}
        return skills.find({FOLDER / "skills": False} | dict.fromkeys(self._libraries, True), self._hidden, confined)

    @cached_property
    def _workspace(self) -> Folder | None:
        if not (root := self._root):
            return None
        told = [*(root / name for name in NOTES), *self._libraries, *(s.folder.root for s in self._skills[0].values())]
        code = [path for path in self._run_on_the_host() if path.exists()]
        return Folder(root, self._hidden, [*told, *code, root / ".git"], self._fence.settled)

    @cached_property
    def _hidden(self) -> list[Path]:
        """Each by its name and by where that leads."""
        settings, database = self._settings, self._settings.database_path
        paths = [self._folder / name for name in ("narthex.yaml", "mcp.json", ".env")]
        paths += [settings.data_dir, *([self._root / ".env"] if self._root else [])]
        paths += [settings.secrets_dir] if settings.secrets_dir else []
        if settings.database_url:
            paths += [database.with_name(database.name + ending) for ending in ("", "-wal", "-shm", ".lock")]
        paths += [self._path(c.env_file) for entry in self._servers.values() if (c := entry.config) and c.env_file]
        return sorted({form for path in paths for form in (real_path(path.parent) / path.name, real_path(path))})

    def _run_on_the_host(self) -> Iterator[Path]:
        """What the gateway or its servers would run or obey, outside any sandbox."""
        yield from (Path(app.__file__).parent, Path(sys.prefix))
        yield from (self._path(api.spec) for api in self._config.openapi.values() if not api.is_remote)
        named = [name for agent in self._config.agents.values() for name in (agent.python, agent.deps) if name]
        for name in (*named, *_references_in([self._config.flows, self._config.media.image_embedder])):
            yield self._path(name.rpartition(":")[0]).parent
            yield self._folder / "app"  # which that file can import
        for config in (entry.config for entry in self._servers.values()):
            if config and config.command:
                words = (Path(config.cwd or "", word) for word in (config.command, *config.args))
                yield from filter(os.path.isfile, words)


def _references_in(written: Any) -> Iterator[str]:
    if isinstance(written, dict | list):
        for part in written.values() if isinstance(written, dict) else written:
            yield from _references_in(part)
    elif isinstance(written, str) and re.fullmatch(REFERENCE, written):
        yield written
