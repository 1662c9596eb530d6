import re

from playwright.sync_api import expect

from tests.console.conftest import CONFIG
from tests.support import hostile
from tests.support.browser import PHONE
from tests.support.gateway import STDIO_SERVER, unique
from tests.support.model import call, script

PAGES = ["Inbox", "Runs", "Agents", "Tools", "Servers", "Documents", "Memories", "Schedules", "Usage"]


def test_a_flow_is_chosen_and_its_graph_follows_it(console, gateway):
    page = console.page
    console.go("agents").get_by_role("link", name="panel").click()
    expect(page.get_by_label("Agent", exact=True)).to_have_value("panel")
    console.send(script(call(("t_read", {}))))
    expect(page.locator(".request")).to_contain_text("Publish this?")
    page.get_by_role("link", name="Steps").click()
    steps = page.locator(".step")
    expect(steps.locator("> .label b")).to_have_text(["both", "left", "right", "sign"])
    expect(steps.nth(1)).to_contain_text("60 tokens")
    expect(steps.last).to_have_attribute("data-status", "waiting")
    expect(page.locator(".arrows path")).to_have_count(1)
    expect(page.locator(".timeline li", has_text="t_read")).to_have_count(2)

    gateway.decide(gateway.get("/api/approvals")["items"][-1])
    expect(page.locator(".step[data-status=completed]")).to_have_count(4)
    expect(page.locator(".callout")).to_have_count(0)
    page.get_by_role("link", name="Open chat").click()
    expect(page.locator(".prose pre")).to_contain_text('"did read"')


def test_an_output_that_was_not_streamed_is_shown(console):
    console.page.get_by_label("Agent", exact=True).select_option("panel")
    console.send("Hello")
    console.press("Approve")
    expect(console.page.locator(".prose pre")).to_have_text('[ "ok", "ok" ]')


def test_documents_are_uploaded_searched_read_and_deleted(console, gateway):
    page, name, word = console.page, f"{hostile.MARKUP}.txt", unique()
    rows = console.go("documents").locator(".row")
    files = [(name, f"The word is {word}.".encode()), ("broken.pdf", b"Not one")]
    page.locator("[type=file]").set_input_files([{"name": n, "mimeType": "", "buffer": data} for n, data in files])
    expect(page.locator(".callout")).to_contain_text("broken.pdf")
    console.excuse("422")
    expect(rows.first).to_contain_text(name)
    page.get_by_label("Search in documents").fill(word)
    expect(rows.locator("p")).to_have_text([f"The word is {word}."])
    console.press(name)
    expect(page.get_by_role("dialog")).to_contain_text(word)
    page.keyboard.press("Escape")
    page.get_by_label("Search in documents").clear()
    console.press("Delete document", rows.first)
    console.confirm("Delete")
    assert gateway.search(word) == []


def test_memories_are_added_edited_pinned_and_forgotten(console, gateway):
    page = console.page
    row = console.go("memories").locator(".row", has_text="I live in")
    for action, text in [("Add memory", "I live in Porto."), ("Edit memory", "I live in Braga.")]:
        console.press(action, row if action == "Edit memory" else None)
        page.get_by_label("What to remember").fill(text)
        console.confirm("Save")
    console.press("Pin memory", row)
    expect(row.get_by_label("Pin memory")).to_have_attribute("aria-pressed", "true")
    memory = gateway.get("/api/memories")["items"][0]
    assert (memory["text"], memory["pinned"]) == ("I live in Braga.", True)
    console.press("Delete memory", row)
    console.confirm("Delete")
    assert gateway.http.get(f"/api/memories/{memory['id']}").status_code == 404


def test_schedules_are_made_paused_and_deleted(console, gateway):
    page = console.page
    console.go("schedules")
    console.press("New schedule")
    for label, value in {"Name": "briefing", "Message": "Brief me.", "When": "sometimes"}.items():
        page.get_by_role("textbox", name=label).fill(value)
    console.press("Create")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("cron")
    console.excuse("422")
    page.get_by_label("When").fill("0 9 1 1 *")
    console.confirm("Create")
    console.press("Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    (made,) = gateway.get("/api/schedules")["items"]
    assert (made["cron"], made["query"], made["paused"]) == ("0 9 1 1 *", "Brief me.", True)
    console.press("History")
    expect(page.get_by_role("dialog")).to_contain_text("not been due")
    console.confirm("Close")
    console.press("Delete schedule")
    console.confirm("Delete")
    expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_usage_is_grouped(console, gateway, line):
    gateway.ask(line)
    console.go("usage").get_by_label("Group").select_option("chat")
    expect(console.page.locator("tr", has_text=line).locator("td")).to_have_text(["", "1", "20", "10", re.compile(".")])


def test_an_empty_gateway_says_what_to_do_and_a_reload_brings_its_tools(visit, launch):
    gateway = launch(servers={}, env=dict.fromkeys(["NARTHEX_MODEL", "OPENAI_API_KEY", "OPENAI_BASE_URL"]))
    console = visit(gateway.url).sign_in()
    page = console.page
    expect(page.locator(".callout b")).to_have_text(["There is no model yet", "No MCP servers yet"])
    console.send("Hello")
    expect(page.get_by_role("alert")).to_contain_text("NARTHEX_MODEL")
    expect(page.get_by_label("Message")).to_have_value("Hello")

    page.get_by_role("link", name="Add a server").click()
    (gateway.folder / "mcp.json").write_text("{")
    console.press("Reload")
    expect(page.get_by_role("alert")).to_contain_text("mcp.json")
    console.excuse("503", "422")
    gateway.configure(CONFIG, {"t": STDIO_SERVER, "absent": {"command": "no-such-program"}})
    console.press("Reload")
    expect(page.locator(".row .badge")).to_have_text(["Ready", "Down"])
    console.go("tools").get_by_label("Search tools").fill("garbled")
    expect(page.locator(".row").first).to_contain_text("t_garbled")


def test_every_page_is_reached_and_fits_on_a_phone(visit, gateway):
    gateway.ask(script(call(("t_read", {"line": "x" * 300}))))
    console = visit(gateway.url, **PHONE).sign_in()
    page = console.page
    for name in [*PAGES, '[{"tag"']:
        console.press("Menu")
        page.locator("#sidebar").get_by_role("link", name=name).first.click()
        expect(page.locator("main h1")).to_contain_text(name)
        expect(page.locator("#sidebar")).to_be_hidden()
        overflow = "all => all.map(one => one.scrollWidth - one.clientWidth)"
        assert set(page.locator("html, main, .scroller").evaluate_all(overflow)) == {0}, name


def test_the_theme_follows_the_system_until_it_is_switched(visit, gateway):
    console = visit(gateway.url, color_scheme="dark").sign_in()
    body = console.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(22, 22, 25)")
    console.press("Switch between light and dark")
    console.page.reload()
    expect(body).to_have_css("background-color", "rgb(253, 253, 252)")
