"""How each language names its modules, and what its import statements mean."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from app.knowledge.code.facts import Import

SCRIPT_ENDING = re.compile(r"\.[cm]?[jt]sx?$")


@cache
def _home(folder: Path, manifest: str) -> tuple[Path, str] | None:
    """The nearest folder that has the manifest, and the name that it gives."""
    with suppress(OSError, ValueError, AttributeError):
        text = (folder / manifest).read_text()
        found = re.search(r'^(?:module\s+|name\s*=\s*")([^\s"]+)', text, re.MULTILINE)
        return folder, json.loads(text).get("name", "") if manifest.endswith("json") else found[1] if found else ""
    return None if folder == folder.parent else _home(folder.parent, manifest)


@cache
def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


def forget_layout() -> None:
    _home.cache_clear()
    _is_package.cache_clear()


def keys_of(family: str, file: Path, root: Path) -> list[str]:
    if family == "python":
        packages = [folder for folder in file.parents if folder.is_relative_to(root) and _is_package(folder)]
        top = packages[-1] if packages else None
        while top and _is_package(top):
            top = top.parent
        parts = [part for part in file.with_suffix("").relative_to(top or root).parts if part != "__init__"]
        return [".".join(parts)] if top else [".".join(parts).removeprefix("src."), str(file.with_suffix(""))]
    if family == "script":
        bare, (home, name) = SCRIPT_ENDING.sub("", str(file)), _home(file.parent, "package.json") or (root, "")
        is_main = bare in (f"{home}/index", f"{home}/src/index")
        return [bare, *[str(file.parent)] * (file.stem == "index"), *[name] * is_main]
    if family == "go":
        home, name = _home(file.parent, "go.mod") or (root, root.name)
        return ["/".join([name, *file.parent.relative_to(home).parts])]
    if family == "rust":
        home, name = _home(file.parent, "Cargo.toml") or (root, root.name)
        parts = [
            part for part in file.with_suffix("").relative_to(home).parts if part not in ("src", "mod", "lib", "main")
        ]
        return [".".join([name.replace("-", "_"), *parts])]
    return [str(file), *("/".join(file.parts[-n:]) for n in (3, 2, 1))] if family == "c" else []


def imports_of(family: str, text: str, file: Path, keys: list[str]) -> Iterator[Import]:
    """A Java file's package statement adds to its `keys`."""
    if family == "python":
        yield from _python(re.sub(r"#.*|[()\\]", " ", text), file, keys)
    elif family == "script":
        yield from _script(re.sub(r"(?s)/\*.*?\*/|\s//[^\n]*", " ", text), file)
    elif family == "rust":
        yield from _rust(re.sub(r"//.*", "", text), keys[0])
    elif family == "go":
        *alias, path = text.replace('"', "").split()
        name = alias[0] if alias else re.sub(r"/v\d+$", "", path).rpartition("/")[2]
        yield Import([path], "*") if name == "." else Import([path], "", name)
    elif family == "java":
        word, *_, path = text.rstrip("; ").split()
        holder, _, name = path.rpartition(".")
        if word == "import":
            yield Import([holder], "*") if name == "*" else Import([path, holder], name, name)
        else:
            keys += [f"{path}.{file.stem}", path]
            yield Import([path], "*", written=False)
    else:
        yield Import([os.path.normpath(file.parent / text[1:-1]), text[1:-1]], "*")


def _names(listed: str) -> Iterator[tuple[str, str]]:
    """Each of `a, b as c` with what it is called here."""
    return ((words[0], words[-1]) for part in listed.split(",") if (words := part.replace(":", " ").split()))


def _python(text: str, file: Path, keys: list[str]) -> Iterator[Import]:
    source, listed = re.split(r"\bimport\b", text, maxsplit=1)
    path = "".join(source.split()).removeprefix("from")
    module, level = path.lstrip("."), len(path) - len(path.lstrip("."))
    if level:
        package = keys[0].split(".")[: len(keys[0].split(".")) + (file.stem == "__init__") - level]
        module = ".".join(filter(None, [*package, module]))

    def meant(name: str) -> list[str]:
        """A script finds the files beside it."""
        return [str(file.parent / name), name] if keys[1:] else [name]

    for name, alias in _names(listed):
        if path:
            yield Import(meant(module), name, alias)
        else:
            yield Import(meant(name), "", alias if alias != name else "")
            yield from [Import(meant(top := name.partition(".")[0]), "", top, written=False)] * (alias == name)


def _script(text: str, file: Path) -> Iterator[Import]:
    if not (found := re.search(r"""["'`]([^"'`]+)["'`]""", text)):
        return
    modules = [SCRIPT_ENDING.sub("", os.path.normpath(file.parent / found[1])) if found[1][0] == "." else found[1]]
    clause = re.sub(r"\b(import|export|type|from|require)\b|[=(]", " ", text[: found.start()])
    outside, _, braced = clause.partition("{")
    yield Import(modules)
    yield from (Import(modules, name, alias) for name, alias in _names(braced.partition("}")[0]))
    for name, alias in _names(outside):
        is_whole = (name == "*" and alias != "*") or "require" in text
        yield Import(modules, "" if is_whole else name if name == "*" else "default", alias)


def _rust(text: str, own: str) -> Iterator[Import]:
    if found := re.search(r"\bmod\s+(\w+)\s*;", text):
        yield Import([f"{own}.{found[1]}"], "", found[1])
        return
    while inner := re.search(r"([\w:]*)\{([^{}]*)\}", text):  # a::{b, c} is a::b, a::c
        text = text.replace(inner[0], ",".join(inner[1] + part.strip() for part in inner[2].split(",") if part.strip()))
    for used in text.split(","):
        path, _, alias = used.strip().partition(" as ")
        *holder, name = path.removesuffix("::self").split("::")
        base = own.split(".")
        while holder and holder[0] in ("crate", "self", "super"):
            base = {"crate": base[:1], "self": base, "super": base[:-1]}[holder.pop(0)]
        yield Import([".".join([*base, *holder]), ".".join(holder)], name, alias.strip() or name)
