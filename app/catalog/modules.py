"""Loads a user's Python files by path, so that their own `app` package can't clash with ours."""

import builtins
import importlib.util
import sys
from functools import partial
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import app
from app.core.encoding import digest
from app.core.errors import nearest

OURS = Path(app.__file__).parent
ALWAYS_OURS = "sdk"


def load_object(folder: Path, reference: str) -> Any:
    """What `file.py:name` names. The file is run again if it has changed."""
    file, _, name = reference.rpartition(":")
    try:
        module = _load(folder, folder / file)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{file} failed to load: {type(error).__name__}: {error}") from None
    if not hasattr(module, name):
        raise ValueError(f"{file} has no '{name}'. {nearest(name, [n for n in vars(module) if n[0] != '_'])}")
    return getattr(module, name)


def _load(folder: Path, path: Path) -> ModuleType:
    source = path.read_bytes()
    name = f"narthex_user_{digest(str(path), source.hex())}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # last, so that it can import its neighbours and shadow nothing
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        homes = [home for home in (path.parent, *path.parents, folder) if (home / "app").is_dir()]
        if home := next((h for h in homes if h.is_relative_to(folder) and h / "app" != OURS), None):
            _see_own_app(module, home, path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _see_own_app(module: ModuleType, home: Path, path: Path) -> None:
    """Their package is imported under another name, and in their modules `import app` is led to it."""
    alias = f"narthex_home_{digest(str(home))}"
    scope = vars(builtins) | {"__import__": partial(_import, home, alias)}

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            vars(module)["__builtins__"] = scope
            super().exec_module(module)

    if alias not in sys.modules:
        sys.modules[alias] = importlib.util.module_from_spec(ModuleSpec(alias, None, is_package=True))
        sys.modules[alias].__path__ = [str(home)]
    for folder in {home, path.parent, home / "app", *(file.parent for file in (home / "app").rglob("*.py"))}:
        sys.path_importer_cache[str(folder)] = FileFinder(str(folder), (Loader, [".py"]))
    vars(module)["__builtins__"] = scope
    if path.is_relative_to(home / "app") and module.__spec__:
        module.__package__ = ".".join([alias, *path.parent.relative_to(home).parts])
        module.__spec__ = None


def _import(
    home: Path, alias: str, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    top, _, rest = name.partition(".")
    inner = rest.partition(".")[0] or next(iter(fromlist or ()), "")
    has = [inner and any((root / f"{inner}{end}").exists() for end in ("", ".py")) for root in (home / "app", OURS)]
    if level or top != "app" or inner == ALWAYS_OURS or (has[1] and not has[0]):
        return builtins.__import__(name, globals, locals, fromlist, level)
    found = builtins.__import__(f"{alias}.{name}", globals, locals, fromlist)
    return found if fromlist else sys.modules[f"{alias}.app"]
