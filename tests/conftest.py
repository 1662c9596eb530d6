import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

import app  # noqa: F401  # for its switches, before any SDK is imported
from tests.support.clients import CLIENTS
from tests.support.gateway import TOKEN, Gateway, unique
from tests.support.mind import Mind
from tests.support.model import Model
from tests.support.services import Postgres, Temporal, postgres_home

ROOT = Path(__file__).parent.parent
NODE = ROOT / "tests/node"
AGENTS = {
    "assistant": {"delegates": ["manager", "worker"]},
    "manager": {"description": "Manages.", "delegates": ["worker"]},
    "worker": {"description": "Works.", "instructions": "Work hard."},
    "narrow": {"tools": ["t_rea*"], "model_settings": {"temperature": 0.25}},
    "typed": {"output_schema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}},
    "windowed": {"context_window": 2000, "tools": ["t_read"]},
    "small": {"model": "openai-chat:small", "tools": []},
    "blind": {"model": "openai-chat:blind"},
    "broken": {"model": "openai-chat:broken"},
    "rescued": {"model": "openai-chat:broken", "fallback_models": ["openai-chat:scripted"]},
    **{
        name: {"python": f"{ROOT}/tests/support/agents.py:{name}"}
        for name in ("own", "pipeline", "fickle", "shouting", "drawing")
    },
}
AGENTS["own"]["deps"] = f"{ROOT}/tests/support/agents.py:deps"


@pytest.fixture(scope="session")
def model():
    server = Model()
    yield server
    server.shutdown()


@pytest.fixture
def mind(model):
    model.mind = Mind()
    yield model.mind
    model.mind = None


@pytest.fixture(autouse=True)
def histories_stay_valid(model):
    yield
    faults, model.faults = model.faults, []
    assert not faults


def pytest_addoption(parser):
    parser.addoption("--on", choices=["sqlite", "postgres", "cluster"], default="sqlite", help="what gateways run on")


@pytest.fixture(scope="session")
def postgres():
    require(postgres_home(), "PostgreSQL with pgvector")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are closed to the server's user
        yield (server := Postgres(folder).start())
        server.stop()


@pytest.fixture(scope="session")
def temporal(postgres):
    program("temporal")
    yield (server := Temporal(postgres).start())
    server.stop()


@pytest.fixture(scope="session", autouse=True)
def backing(request):
    if service := {"postgres": "postgres", "cluster": "temporal"}.get(request.config.getoption("on")):
        Gateway.backing = request.getfixturevalue(service).variables


@pytest.fixture
def on_sqlite():
    """For a test of the data folder's own file, which is left out on any other database."""


def pytest_collection_modifyitems(config, items):
    if config.getoption("on") != "sqlite":
        items[:] = [item for item in items if "on_sqlite" not in item.fixturenames]


@pytest.fixture(scope="session")
def gateway(model, tmp_path_factory):
    """Shared by the tests that neither stop nor reconfigure it."""
    shared = Gateway(tmp_path_factory.mktemp("shared"), model, {"agents": AGENTS}).start()
    yield shared
    shared.stop()


def launching(model, tmp_path_factory):
    launched = []

    def start(*args, **options):
        launched.append(Gateway(tmp_path_factory.mktemp("own"), model, *args, **options))
        return launched[-1].start()

    yield start
    for each in launched:
        each.stop()
        print(each.log)


@pytest.fixture
def launch(model, tmp_path_factory):
    yield from launching(model, tmp_path_factory)


@pytest.fixture(scope="module")
def launch_once(model, tmp_path_factory):
    """For a gateway that a module's tests share."""
    yield from launching(model, tmp_path_factory)


@pytest.fixture(scope="session")
def embedding():
    """The variables with which a gateway finds the default embedding model."""
    fetched = subprocess.run([sys.executable, "-m", "app.knowledge.minilm"], capture_output=True)
    require(fetched.returncode == 0, "the embedding model, from Hugging Face")
    return {"HF_HUB_CACHE": None} | {name: value for name, value in os.environ.items() if name.startswith("HF_")}


@pytest.fixture
def chat():
    return unique()


@pytest.fixture
def line():
    return unique()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def node():
    require((NODE / "node_modules/ai").exists(), "the npm packages of tests/node")
    return program("node")


def drive(node, way, gateway, **options):
    options |= {"url": gateway.url, "token": TOKEN} | ({"chromium": program("chromium")} if way != "node" else {})
    done = subprocess.run([node, NODE / "drive.js", way, json.dumps(options)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="session")
def node_clients(node):
    """The URL of a process that drives the JavaScript clients."""
    with subprocess.Popen([node, NODE / "clients.js"], stdout=subprocess.PIPE, text=True) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        process.kill()


@pytest.fixture
async def connect(request):
    """Gives a client of the named kind."""
    async with AsyncExitStack() as stack:

        async def open_client(kind, gateway):
            node = request.getfixturevalue("node_clients") if kind in ("ag-ui", "useChat") else None
            return await stack.enter_async_context(CLIENTS[kind](gateway, node))

        yield open_client


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}; .ci/run installs it")
    return found


def program(name):
    return require(shutil.which(name), name)


def outside(variable):
    if not (path := os.environ.get(variable)):
        pytest.skip(f"needs a file that is not part of the project; set {variable}")
    return Path(path)
