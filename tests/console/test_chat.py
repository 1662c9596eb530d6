from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from app.console.markdown import MOST_CHARACTERS
from tests.support import hostile
from tests.support.gateway import eventually, unique
from tests.support.model import call, say, script

ANSWER = (
    "# Plan\n\n1. one\n\n2. two\n\n```python\ndef f():\n\n    pass\n```\n\n| a |\n|--:|\n| 😀 |\n\nDone, **really**."
)


def test_an_answer_streams_and_reads_the_same_when_it_is_stored(console, gateway, model, line):
    page, hold = console.page, unique()
    lookup = call(("t_read", {"line": line}), thinking="Let me look.")
    console.send(script(lookup, say(f"First\n\n{ANSWER}", hold=hold, pace=0.03)))
    expect(page.locator(".prose")).to_have_text("First")
    expect(page.get_by_text("Let me look.", exact=True)).to_be_hidden()
    page.get_by_text("Reasoning", exact=True).click()
    expect(page.get_by_text("Let me look.", exact=True)).to_be_visible()
    page.locator(".call summary").click()
    expect(page.locator(".call :is(dd, pre)")).to_have_text([line, f"did {line}"])

    model.holds[hold].set()
    expect(page.locator(".prose strong")).to_have_text("really")
    expect(page.locator(".prose > ol > li")).to_have_text(["one", "two"])
    expect(page.locator(".prose .k")).to_have_text(["def", "pass"])
    console.press("Bad answer")
    page.get_by_label("Comment").fill("Too long.")
    console.confirm("Send feedback")
    assert gateway.get("/runs")["items"][0]["feedback"] == {"rating": "bad", "comment": "Too long."}

    streamed = page.locator(".prose").inner_html()
    page.reload()
    assert page.locator(".prose").inner_html() == streamed
    expect(page.get_by_label("Bad answer")).to_have_attribute("aria-pressed", "true")


def test_a_reload_in_mid_answer_goes_on_where_it_was(console, model):
    page, hold = console.page, unique()
    console.send(prompt := script(call(("t_read", {}), text="Looking."), say("one two three", hold=hold)))
    expect(page.locator(".prose")).to_have_text(["Looking.", "one"])
    page.reload()
    expect(page.locator(".prose")).to_have_text(["Looking.", "one"])
    model.holds[hold].set()
    expect(page.get_by_label("Good answer")).to_be_visible()
    expect(page.locator(".prose")).to_have_text(["Looking.", "one two three"])
    assert (page.locator(".said").count(), page.locator(".call").count(), len(model.requests_for(prompt))) == (1, 1, 2)


def test_a_hidden_tab_lets_go_of_its_streams_and_catches_up(console, gateway, model):
    page, hold = console.page, unique()
    console.send(script(say("one two three", hold=hold)))
    expect(page.locator(".prose")).to_have_text("one")
    with (
        page.expect_event("requestfailed", lambda request: request.url.endswith("/events")),
        page.expect_event("requestfailed", lambda request: request.url.endswith("/changes")),
    ):
        console.set_hidden(True)
    model.holds[hold].set()
    gateway.ask(title := unique())
    console.set_hidden(False)
    expect(page.locator(".prose")).to_have_text("one two three")
    expect(page.get_by_role("link", name=title)).to_be_visible()


def test_stop_keeps_what_was_said_and_a_queued_message_goes_next(console, model):
    page, hold = console.page, unique()
    console.send(script(say("one two", hold=hold)))
    expect(page.locator(".prose")).to_have_text("one")
    page.get_by_label("Message").press_sequentially("Next\n")
    expect(page.locator(".activity").last).to_have_text("Queued")
    console.press("Stop")
    expect(page.locator(".prose")).to_have_text(["one", "ok"])
    expect(page.locator(".turn .badge")).to_have_text("Stopped")
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    model.holds[hold].set()


@pytest.mark.parametrize(
    ("reply", "shown"), [(say("one two", fail=["cut"]), ".prose"), (say("one two", fail=[400]), ".callout")]
)
def test_a_broken_answer_is_replaced_or_explained(console, reply, shown):
    console.send(script(reply))
    expect(console.page.get_by_label("Good answer")).to_be_visible()
    expect(console.page.locator(".flow > :not(.said)")).to_have_count(1)
    expect(console.page.locator(shown)).to_contain_text("one two" if shown == ".prose" else "scripted failure")


def test_an_attachment_is_read_and_its_citation_opens(console, gateway, model):
    page = console.page
    file = {"name": "lease.md", "mimeType": "application/octet-stream", "buffer": b"The rent is due on the first."}
    page.locator("[type=file]").set_input_files([file, file | {"name": "wrong.md"}])
    console.press("Remove wrong.md")
    console.send(prompt := script(say("The rent is due on the first [lease.md; invented.pdé, page 9].")))
    expect(page.get_by_label("Good answer")).to_be_visible()
    expect(page.locator(".said .file b")).to_have_text(["lease.md"])
    assert "The rent is due on the first." in str(model.requests_for(prompt))
    console.press("invented.pdé, page 9")
    expect(page.get_by_role("dialog")).to_contain_text("no document of this name")
    console.confirm("Close")
    eventually(lambda: gateway.search("rent"))
    console.press("lease.md")
    expect(page.get_by_role("dialog").locator("blockquote")).to_have_text("The rent is due on the first.")


def test_hostile_text_stays_text(console, gateway):
    page, markup = console.page, hostile.MARKUP
    page.locator("[type=file]").set_input_files({"name": f"{markup}.txt", "mimeType": "text/plain", "buffer": b"Hi"})
    said = "\n\n".join([*hostile.MARKDOWN, "The end."])
    console.send(script(call(("t_read", {"line": markup, markup: 1}), thinking=markup), say(said)))
    expect(page.locator(".prose > :last-child")).to_have_text("The end.")
    page.locator(".call summary").click()
    expect(page.locator(".call pre")).to_have_text(f"did {markup}")
    expect(page.locator(".said .file b")).to_have_text(f"{markup}.txt")
    expect(page.locator(".prose > p").first).to_have_text(markup)
    assert page.locator("main :is(img, script, style, iframe, [onerror], [onload], [onclick])").count() == 0
    assert set(page.locator(".prose a").evaluate_all("links => links.map(link => link.origin)")) == {
        "http://127.0.0.1:9"
    }

    gateway.ask(markup, id := f"{markup}/../é?#%")
    page.get_by_role("link", name=markup, exact=True).click()
    expect(page.locator("h1")).to_have_text(markup)
    console.send("More")
    eventually(lambda: len(gateway.get("/runs", chat_id=id)["items"]) == 2)


def test_chats_from_elsewhere_are_listed_followed_searched_renamed_and_deleted(console, gateway, chat):
    page, title, word = console.page, unique(), unique()
    chats = page.get_by_role("navigation", name="Chats").get_by_role("link")
    gateway.ask("Another")
    gateway.ask(title, chat)
    chats.filter(has_text=title).click()
    expect(page.locator(".said")).to_have_text([title])
    gateway.ask(word, chat)
    expect(page.locator(".said")).to_have_text([title, word])

    page.keyboard.press("Control+k")
    page.keyboard.type(word)
    expect(chats).to_have_text([title])
    console.press("Rename chat")
    page.get_by_label("Title").fill("Renamed")
    console.confirm("Rename")
    expect(chats).to_have_text(["Renamed"])
    console.press("Delete chat")
    console.confirm("Delete")
    expect(page.get_by_text("No chats match.")).to_be_visible()
    expect(page.locator("h1")).to_have_text("New chat")


def test_a_long_chat_opens_whole_and_at_its_end(console, gateway, chat):
    asked = [f"Question {n}" for n in range(65)]
    for question in asked:
        gateway.ask(question, chat)
    said = console.go("chats", chat).locator(".said")
    expect(said).to_have_text(asked)
    expect(said.last).to_be_in_viewport()
    said.first.hover()
    gateway.ask("One more", chat)
    expect(console.page.get_by_label("Good answer")).to_have_count(66)
    expect(said.first).to_be_in_viewport()
    console.press("Go to the latest")
    expect(said.last).to_be_in_viewport()


def test_a_text_too_long_to_render_is_shown_as_it_is(console):
    console.send(script(say(f"**{'a' * MOST_CHARACTERS}** end")))
    expect(console.page.locator(".prose .verbatim")).to_contain_text("a** end")


def test_a_draft_outlasts_another_page_and_a_reload_but_not_signing_out(console, gateway, chat):
    page, box = console.page, console.page.get_by_label("Message")
    gateway.ask("Hello", chat)
    console.go("chats", chat)
    box.fill("Half a thought")
    page.locator("[type=file]").set_input_files({"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Hi"})
    console.go("new")
    expect(box).to_have_value("")
    expect(console.go("chats", chat).locator(".composer .file b")).to_have_text("notes.txt")
    page.reload()
    expect(box).to_have_value("Half a thought")
    console.press("Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_message_on_its_way_neither_pulls_its_sender_back_nor_goes_twice(console, gateway, line):
    page, box, held = console.page, console.page.get_by_label("Message"), []
    page.route("**/stream", lambda route: held.append(route))

    def send():
        console.press("Send")
        eventually(lambda: page.evaluate("true") and held)  # routes are handled only during a call to the browser
        return held.pop()

    box.fill(line)
    (route := send()).fetch()
    route.abort()
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    console.excuse("net::ERR_")
    page.reload()
    route = send()
    console.go("runs")
    console.go("new")
    route.continue_()
    expect(box).to_have_value("")
    assert (page.url, len(gateway.get("/chats", q=line)["items"])) == (f"{console.url}/#/new", 1)


def test_a_title_and_a_steering_message_from_elsewhere_are_shown(console, gateway, chat, line):
    stream = gateway.send(script(call(("t_write", {"line": line}))), chat)
    request = stream.until("approval_required")
    expect(console.go("chats", chat).locator(".request")).to_be_visible()
    gateway.http.patch(f"/chats/{chat}", json={"title": line})
    expect(console.page.locator("h1")).to_have_text(line)
    expect(console.page).to_have_title(f"(1) {line} · Narthex")
    with ThreadPoolExecutor(1) as elsewhere:
        steering = elsewhere.submit(gateway.ask, "Be brief.", chat, on_busy="steer")
        eventually(lambda: gateway.messages(chat)[-1]["content"] == "Be brief.")
        gateway.decide(request)
        assert steering.result().run_id == stream.finish().run_id
    expect(console.page.locator(".said").last).to_have_text("Be brief.")
