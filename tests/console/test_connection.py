import re

from playwright.sync_api import expect

from tests.support.gateway import TOKEN, eventually, unique
from tests.support.model import call, say, script
from tests.support.wire import Wire

ROLES = ("user", "approver")


def test_a_token_signs_in_and_is_kept_nowhere(visit, gateway):
    console = visit(gateway.url)
    page = console.page
    policy = page.goto(f"{gateway.url}/#/tools").headers["content-security-policy"]
    assert (policy.startswith("default-src 'none'"), "unsafe" in policy) == (True, False)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That token was not accepted.")
    console.excuse("401")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Tools")).to_be_focused()

    (cookie,) = console.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    assert page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]
    assert TOKEN not in cookie["value"] + page.url + gateway.log
    console.press("Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert console.context.cookies() == []


def test_the_printed_link_signs_in_once_and_leaves_the_address(visit, launch):
    gateway = launch(env={"NARTHEX_TOKEN": None}, servers={})
    code = eventually(lambda: re.search(r"/#token=(\S+)", gateway.log))[1]
    first, second = visit(gateway.url).sign_in(code), visit(gateway.url)
    assert first.page.url == f"{gateway.url}/"
    second.page.goto(gateway.url)
    expect(second.page.get_by_label("Token")).to_be_visible()
    second.page.goto(f"{gateway.url}/#token={code}")  # pasted into a tab that is open
    expect(second.page.locator(".callout")).to_contain_text("has been used")
    second.excuse("401")


def test_an_approver_is_a_user_who_decides_for_others_and_a_revoked_key_signs_out(visit, gateway, line):
    keys = {role: gateway.http.post("/api/keys", json={"name": role, "role": role}).json() for role in ROLES}
    user, approver = (visit(gateway.url).sign_in(keys[role]["key"]) for role in ROLES)
    approver.send("Hello")
    expect(approver.page.locator(".prose")).to_have_text("ok")
    expect(approver.go("inbox")).to_contain_text("Remembered approvals")
    user.send(script(call(("t_write", {"line": line}))))
    expect(approver.page.locator(".request")).to_contain_text("assistant for user")
    expect(approver.page.get_by_role("link", name="Open chat")).to_have_count(0)
    approver.press("Approve")
    expect(user.page.locator(".prose")).to_have_text(f"did {line}")
    expect(user.page.locator(".turn .callout")).to_contain_text("budget")
    expect(user.go("usage").locator(".row")).to_contain_text("2 of 4 calls")

    gateway.http.delete(f"/api/keys/{keys['user']['id']}").raise_for_status()
    user.page.evaluate("location.hash = '#/runs'")
    expect(user.page.get_by_label("Token")).to_be_visible()
    user.excuse("401")


def test_only_this_releases_assets_are_kept_for_good(gateway):
    current = re.search(r'src="(console/\w+/main.js)"', gateway.http.get("/").text)[1]
    answers = [gateway.http.get(path) for path in (current, f"console/{'0' * 12}/main.js", "console/icon.svg")]
    assert {answer.status_code for answer in answers} == {200}
    assert ["immutable" in answer.headers["cache-control"] for answer in answers] == [True, False, False]


def test_a_tenants_admin_is_not_the_operator(visit, gateway):
    console = visit(gateway.url).sign_in(gateway.member("admin", tenant="acme").token)
    expect(console.go("servers")).to_contain_text("No server needs a credential of yours")
    expect(console.page.get_by_role("button", name="Reload")).to_have_count(0)


def test_a_monitors_key_does_not_sign_in(visit, gateway):
    console = visit(gateway.url)
    console.page.goto(f"{gateway.url}/#token={gateway.member('monitor').token}")
    expect(console.page.locator(".signin .callout")).to_contain_text("only for /metrics")
    assert console.context.cookies() == []


def test_a_rate_limit_is_shown(visit, gateway):
    console = visit(gateway.url)
    console.page.goto(f"{gateway.url}/#token={gateway.member(name='hasty').token}")
    expect(console.page.locator(".notice")).to_contain_text("rate limit")
    console.page.close()
    console.excuse("429")


def test_under_a_prefix_it_outlasts_a_cut_and_a_crash(visit, launch, model, line):
    wire, holds = Wire(), [unique(), unique()]
    gateway = launch(env={"NARTHEX_PUBLIC_URL": f"{wire.url}/ai/"})
    wire.target = gateway.port
    console = visit(f"{wire.url}/ai").sign_in()
    page, lost = console.page, console.page.get_by_text("Connection lost")
    console.send(script(call(("t_write", {"line": line}), text="a b", hold=holds[0]), say("c d", hold=holds[1])))
    expect(page.locator(".prose")).to_have_text("a")

    wire.cut()
    expect(lost).to_be_visible()
    model.holds[holds[0]].set()
    wire.target = gateway.port
    expect(page.locator(".prose")).to_have_text("a b")
    console.press("Approve")
    expect(page.locator(".prose")).to_have_text(["a b", "c"])
    expect(lost).to_be_hidden()

    wire.cut()
    gateway.stop()
    model.holds[holds[1]].set()
    wire.target = gateway.start().port
    expect(page.locator(".prose")).to_have_text(["a b", "c d"])
    expect(lost).to_be_hidden()
    console.excuse("net::ERR_")
    assert gateway.effects(line) == 1

    request = gateway.send(script(call(("t_write", {"line": line})))).until("approval_required")
    page.goto(f"{console.url}/decide?request={request['request_id']}")
    expect(page.locator("dd")).to_have_text(line)
    assert page.url == f"{console.url}/#/inbox/{request['request_id']}"
