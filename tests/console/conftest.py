import sys

import pytest

from tests.conftest import ROOT, program
from tests.support.browser import Console, chromium
from tests.support.gateway import STDIO_SERVER, Gateway, eventually

SERVERS = {"t": STDIO_SERVER, "form": {"command": sys.executable, "args": [f"{ROOT}/tests/support/form_server.py"]}}
CONFIG = {
    "approvals": [{"tools": "t_allowed", "rule": "ask", "approver": "other"}],
    "budgets": [{"per": "owner", "owners": "user", "period": "day", "calls": 4, "warn_at": 0.5}],
    "tenants": {"acme": {}},
    "rate_limits": [{"owners": "hasty", "requests": 1, "seconds": 3600}],
    "agents": {name: {"description": "Works."} for name in ("left", "right")},
    "flows": {
        "panel": {"chain": [{"parallel": ["left", "right"], "name": "both"}, {"gate": "Publish this?", "name": "sign"}]}
    },
}


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it must be gone before any async test."""
    with chromium(program("chromium")) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a browser at a URL. The test fails if any page logs an error."""
    opened = []

    def open_console(url, **options):
        opened.append(Console(browser, url, **options))
        return opened[-1]

    yield open_console
    faults = [fault for console in opened for fault in console.faults]
    for console in opened:
        console.context.close()
    assert faults == []


@pytest.fixture(scope="package")
def gateway(model, tmp_path_factory):
    """The console lists all that a gateway holds, so it shares none with other tests."""
    own = Gateway(tmp_path_factory.mktemp("console"), model, CONFIG, SERVERS).start()
    eventually(lambda: "form_book" in own.tools())
    yield own
    own.stop()


@pytest.fixture
def console(visit, gateway):
    return visit(gateway.url).sign_in()
