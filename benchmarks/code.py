"""The code graph beside grimp, Python and jedi, and its speed: `python -m benchmarks.code`."""

import random
import shutil
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import grimp
import jedi

from app.knowledge.code.parsing import parse
from app.knowledge.code.resolving import Resolver, Target
from tests.support.gateway import Gateway
from tests.support.model import Model

SAMPLE = 300


def home_of(package: str) -> Path:
    return Path(find_spec(package).origin).parent


@cache
def resolved(package: str) -> Resolver:
    root = home_of(package)
    files = {f"{package}/{file.relative_to(root)}": parse(file, root, [0, 0]) for file in root.rglob("*.py")}
    return Resolver({id: facts for id, facts in files.items() if not facts.error})


def import_agreement(package: str) -> tuple[float, float]:
    graph, resolver = grimp.build_graph(package, cache_dir=None), resolved(package)
    theirs = {(a, b) for a in graph.modules for b in graph.find_modules_directly_imported_by(a) if a != b}
    ours = {
        (facts.keys[0], resolver.files[b].keys[0]) for a, facts in resolver.files.items() for b in resolver.imported(a)
    }
    return len(ours & theirs) / len(ours), len(ours & theirs) / len(theirs)


def method_orders(package: str) -> tuple[int, list[str]]:
    """Of each class that can be imported, among the package's own classes. A TypedDict has no order of its own."""
    resolver, compared, differing = resolved(package), 0, []
    for file, facts in resolver.files.items():
        for name in (name for name, symbol in facts.symbols.items() if symbol.kind == "class"):
            with suppress(ImportError, AttributeError), warnings.catch_warnings(action="ignore"):
                real = reduce(getattr, name.split("."), import_module(facts.keys[0]))
                if (real.__module__, real.__qualname__) != (facts.keys[0], name) or hasattr(real, "__total__"):
                    continue
                own = (base for base in real.__mro__ if base.__module__.split(".")[0] == package)
                theirs = [(base.__module__, base.__qualname__) for base in own if "[" not in base.__qualname__]
                ours = [
                    (resolver.files[base.file].keys[0], base.name) for base in resolver.order_of(Target(file, name))
                ]
                compared += 1
                differing += [f"{file}:{name}"] * (ours != theirs)
    return compared, differing


def calls_beside_jedi(package: str, guessed: bool) -> str:
    """An edge is right if jedi takes some use of that name, within the caller, to that very definition."""
    resolver, root, verdicts = resolved(package), home_of(package).parent, []
    edges = sorted(
        {(file, *call) for file in resolver.files for call in resolver.called(file) if call[0] and call[2] == guessed}
    )
    for file, scope, target, _ in random.Random(0).sample(edges, min(SAMPLE, len(edges))):
        script, wanted = (
            jedi.Script(path=root / file, environment=jedi.InterpreterEnvironment()),
            target.name.split("."),
        )
        inside = (
            use
            for use in script.get_names(all_scopes=True, definitions=False, references=True)
            if use.name in (wanted[-1], "cls") and scope.split(".")[-1] in _around(use)
        )
        found = [one for use in inside for one in (*use.goto(follow_imports=True), *use.infer()) if one.module_path]
        if found:
            verdicts.append(any(one.name == wanted[-1] and one.module_path == root / target.file for one in found))
    return f"{sum(verdicts) / len(verdicts):.3f} of the {len(verdicts)} that jedi could judge, among {len(edges)}"


def _around(name: jedi.api.classes.BaseName) -> list[str]:
    return [parent.name, *_around(parent)] if (parent := name.parent()) else []


def speed() -> None:
    with tempfile.TemporaryDirectory() as folder:
        gateway, source = Gateway(Path(folder), Model(), servers={}).start(), Path(folder, "source")
        for package in ("pydantic_ai", "starlette", "sqlalchemy", "pydantic", "fastapi", "rich", "alembic", "mcp"):
            shutil.copytree(home_of(package), source / package, ignore=shutil.ignore_patterns("__pycache__"))

        def index(what: str) -> None:
            began = time.perf_counter()
            report = gateway.http.post("/api/code/repositories", json={"path": str(source)}, timeout=300).json()
            print(f"{what}: {time.perf_counter() - began:.2f} s, {report['files']} files, {report['symbols']} symbols")

        try:
            index("All")
            time.sleep(5)
            for n, file in enumerate(random.Random(0).sample(sorted(source.rglob("*.py")), 5)):
                file.write_text(f"def added_{n}():\n    print()\n{file.read_text()}")
                index("One changed")
                time.sleep(2)
            for route in ("symbols?q=Agent", "callers?name=run_sync", "affected?name=ModelRequest"):
                began = time.perf_counter()
                count = len(gateway.http.get(f"/api/code/{route}").json()["items"])
                print(f"{route}: {count} in {(time.perf_counter() - began) * 1000:.0f} ms")
            gateway.restart()
            index("None changed, after a restart")
        finally:
            gateway.stop()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, "imports: precision {:.3f}, recall {:.3f}".format(*import_agreement(name)), method_orders(name))
        print(f"Sure calls: {calls_beside_jedi(name, False)}. Guessed: {calls_beside_jedi(name, True)}.")
    if not sys.argv[1:]:
        speed()
