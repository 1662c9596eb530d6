import pytest
from playwright.sync_api import expect

from tests.support.accounts_server import Accounts


@pytest.fixture(scope="module")
def accounts():
    yield (server := Accounts())
    server.stop()


@pytest.fixture(scope="module")
def gateway(launch_once, accounts):
    entry = {"url": accounts.url, "toolsFrom": "*"}
    servers = {
        "keyed": entry | {"headers": {"Authorization": "Bearer ${credential}"}},
        "own": entry | {"oauth": {}},
        "team": {"url": accounts.url, "oauth": {"shared": True}},
    }
    return launch_once(servers=servers)


def test_the_operator_is_led_to_the_servers_that_wait(console):
    expect(console.page.locator(".callout b")).to_contain_text("can't be used yet")
    console.page.get_by_role("link", name="Add a credential").click()
    expect(console.page.locator("section .row", has_text="team").get_by_role("button")).to_have_text(["Sign in"])


def test_an_owner_stores_and_deletes_a_secret(visit, gateway, accounts):
    owner = gateway.member()
    console = visit(gateway.url).sign_in(owner.token)
    page, rows, secret = console.page, console.go("servers").locator(".row"), accounts.key_for(owner.owner)
    expect(rows.locator(".badge")).to_have_text(["Needs a secret", "Needs a sign-in", "Needs a sign-in"])
    expect(rows.last.get_by_role("button")).to_have_count(0)
    console.press("Add secret")
    page.get_by_role("textbox", name="Secret").fill("not-the-right-one")
    console.press("Save")
    expect(page.get_by_role("alert")).to_contain_text("It is stored, but it did not work.")
    page.get_by_role("textbox", name="Secret").fill(secret)
    console.confirm("Save")
    expect(rows.first.locator(".badge")).to_have_text("Stored")
    assert owner.use("keyed_whoami")["content"] == owner.owner
    console.press("Delete secret")
    console.confirm("Delete")
    assert owner.get("/api/credentials")["items"][0]["state"] == "missing"


def test_an_owner_signs_in_with_oauth(visit, gateway, accounts):
    owner = gateway.member()
    console = visit(gateway.url).sign_in(owner.token)
    row = console.go("servers").locator(".row").nth(1)
    accounts.issuer.at_the_browser = owner.owner
    console.press("Sign in", row)
    with console.context.expect_page() as opened:
        console.page.get_by_role("link", name=f"Go to {accounts.base.removeprefix('http://')}").click()
    console.press("Finish", opened.value)
    expect(opened.value.get_by_text("Signed in to own.")).to_be_visible()
    expect(row.locator(".badge")).to_have_text("Signed in")
    assert owner.use("own_whoami")["content"] == owner.owner
