import json
import random
import subprocess

import pytest

from app.knowledge.code.codebase import Codebase
from app.knowledge.code.parsing import parse
from benchmarks.code import import_agreement, method_orders
from tests.support.gateway import NARTHEX, eventually
from tests.support.model import tools_of
from tests.test_graph import needs_a_graph

pytestmark = needs_a_graph

# In each, Dog.bark calls a method of its base and a function of another file.
FILES = {
    "lib/zoo/__init__.py": "from .base import Animal as Animal",
    "lib/zoo/base.py": 'class Animal:\n    def py_breathe(self):\n        """Fill the lungs with air."""\n'
    "def py_log(): ...",
    "own/dog.py": "import zoo.base as b\nfrom zoo import Animal\nclass Dog(Animal):\n"
    "    def bark(self):\n        self.py_breathe()\n        b.py_log()\n"
    "def walk(dog: Dog, other, b):\n    dog.bark()\n    b.py_log()\ndef poke(thing):\n    thing.py_breathe()",
    "own/base.js": "export class Animal { js_breathe() {} }\nexport const js_log = () => 1;",
    "own/dog.js": "import {Animal, js_log as log} from './base.js';\n"
    "class Dog extends Animal { bark() { this.js_breathe(); log(); } }",
    "own/ts/index.ts": "export abstract class Animal<T> { ts_breathe(): void {} }\nexport function ts_log() {}",
    "own/hound.ts": "import * as z from './ts';\n"
    "class Dog extends z.Animal<1> { bark() { super.ts_breathe(); z.ts_log(); } }",
    "own/go.mod": "module example.test/own",
    "own/base/a.go": "package base\ntype Animal struct{}\nfunc Go_log() {}",
    "own/base/b.go": "package base\nfunc (a *Animal) Go_breathe() {}",
    "own/dog.go": 'package main\nimport "example.test/own/base"\ntype Dog struct{ base.Animal }\n'
    "func (d Dog) bark() { d.Go_breathe(); base.Go_log() }",
    "own/Cargo.toml": '[package]\nname = "own"',
    "own/src/base.rs": "pub trait Animal { fn rs_breathe(&self) {} }\npub fn rs_log() {}",
    "own/src/lib.rs": "mod base;\nuse crate::base::{Animal, self as b};\nstruct Dog;\n"
    "impl Animal for Dog { fn bark(&self) { self.rs_breathe(); base::rs_log(); } }",
    "own/z/Animal.java": "package z; public class Animal { void java_breathe() {} static void java_log() {} }",
    "own/Dog.java": "package y; import z.Animal; class Dog extends Animal { "
    "void bark() { java_breathe(); Animal.java_log(); } }",
    "own/base.h": "class Animal { void cpp_breathe(); };\nclass Dog : public Animal { void bark(); };",
    "own/log.c": "void cpp_log(void) {}",
    "own/dog.cpp": '#include "base.h"\nvoid Animal::cpp_breathe() {}\nvoid Dog::bark() { cpp_breathe(); cpp_log(); }',
    "own/newer.mts": "export type * from './ts';\ninterface Box<in out T> {}\nexport default function boxed() {}",
    "own/user.js": "import wrap from './newer.mjs';\nexports.unbox = function () { wrap(); };",
    "own/hidden.c": "static int shut(int x) { return x; }",
    "own/other.c": "void other(void) { shut(1); }",
    "own/broken.py": "def f(:\n",
    "own/.gitignore": "build/",
    "own/build/copy.py": "def ignored(): ...",
}


def index(gateway, *paths):
    env = gateway.env | {"NARTHEX_URL": gateway.url}
    return subprocess.run([NARTHEX, "index", *paths], cwd=gateway.folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def gateway(launch_once, embedding):
    gateway = launch_once(env=embedding, files=FILES)
    gateway.ask("Hello")
    assert "narthex_find_symbols" not in tools_of(gateway.model.requests[-1])
    done = index(gateway, "own", "lib")
    assert (done.returncode, done.stderr) == (0, "broken.py is skipped, as it does not parse at line 1.\n")
    return gateway


def callers(gateway, name):
    return [(node["name"], node["guessed"]) for node in gateway.get("/api/code/callers", name=name)["items"]]


@pytest.mark.parametrize("language", ["py", "js", "ts", "Go", "rs", "java", "cpp"])
def test_calls_are_followed_through_imports_and_bases(gateway, language):
    guessed = [("poke", True)] * (language == "py")
    assert callers(gateway, f"{language}_breathe") == [("Dog.bark", False), *guessed]
    assert callers(gateway, f"{language}_log") == [("Dog.bark", False)]


def test_a_default_export_is_followed_and_a_static_function_is_not(gateway):
    assert (callers(gateway, "boxed"), callers(gateway, "shut")) == ([("unbox", False)], [])


def test_an_agent_finds_symbols_and_what_a_change_affects(gateway):
    affected = json.loads(gateway.use("narthex_find_affected", {"name": "py_log"})["content"])
    assert [(node["name"], node["distance"]) for node in affected] == [("Dog.bark", 1), ("walk", 2)]
    assert "own/dog.py" in [node["name"] for node in gateway.get("/api/code/affected", name="zoo/base.py")["items"]]
    found = eventually(lambda: gateway.get("/api/code/symbols", q="inhale oxygen")["items"])
    assert (found[0]["name"], gateway.get("/api/code/symbols", q="ignored")["items"]) == ("Animal.py_breathe", [])
    assert gateway.use("narthex_find_callers", {"name": "absent"})["status"] == "failed"


def test_only_a_changed_file_is_parsed_and_a_deleted_repository_is_gone(gateway):
    (gateway.folder / "more").mkdir()
    for name, text in {"a.py": "from b import later\ndef early(): later()", "b.py": ""}.items():
        (gateway.folder / "more" / name).write_text(text)
    index(gateway, "more")
    (gateway.folder / "more/b.py").write_text("def later(): ...")
    assert index(gateway.restart(), "more").stdout == "more: 2 files and 2 symbols. Parsed: 1.\n"
    (gateway.folder / "moved").mkdir()
    (gateway.folder / "more").rename(gateway.folder / "moved/more")
    assert index(gateway, "moved/more").returncode == 0
    assert callers(gateway, "later") == [("early", False)]
    gateway.http.delete("/api/code/repositories/more")
    assert gateway.get("/api/code/symbols", q="early")["items"] == []
    assert "damaged" not in gateway.log
    assert "not the full path of a folder" in index(gateway, "absent").stderr


@pytest.mark.parametrize("seed", range(10))
def test_an_update_gives_what_a_fresh_index_would(tmp_path, seed):
    rng, kept, files = random.Random(seed), Codebase("me"), {}

    def line():
        f, g, c, d, m = *rng.choices("fgh", k=2), *rng.choices("AB", k=2), rng.choice("abc")
        forms = [f"def {f}(): {g}()", f"from {m} import {f} as {g}", f"import {m}\n{m}.{f}()", f"x.{f}()"]
        return rng.choice(
            [*forms * 3, f"class {c}({d}):\n def {f}(self): self.{g}()", f"from {m} import *", f"from {m} import {c}"]
        )

    lines = {name: [] for name in "abc"}
    for _ in range(40):
        some = lines[name := rng.choice("abc")]
        some.pop(rng.randrange(len(some))) if len(some) > 3 else some.append(line())
        (file := tmp_path / f"{name}.py").write_text("\n".join(some))
        files = files | {f"r/{name}.py": parse(file, tmp_path, [0, 0])}
        kept.update(files), (fresh := Codebase("me")).update(files)
        assert kept.sources == fresh.sources


@pytest.mark.parametrize("package", ["starlette", "pydantic_ai"])
def test_imports_agree_with_grimp_and_method_order_with_python(package):
    precision, recall = import_agreement(package)
    compared, differing = method_orders(package)
    assert (precision >= 0.98, recall >= 0.98, compared > 80, differing) == (True, True, True, [])
