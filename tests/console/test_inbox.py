import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.support import hostile
from tests.support.browser import PHONE
from tests.support.clients import CLIENTS
from tests.support.gateway import TOKEN
from tests.support.model import call, script

LEFT_OF_EACH_LETTER = """element => {
    const [texts, range, lefts] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), new Range(), []];
    while (texts.nextNode()) {
        for (let n = 0; n < texts.currentNode.length; n++) {
            range.setStart(texts.currentNode, n);
            range.setEnd(texts.currentNode, n + 1);
            lefts.push(range.getBoundingClientRect().left);
        }
    }
    return lefts;
}"""


def writing(gateway, chat=None, **arguments):
    """A run that waits for approval, and its request."""
    stream = gateway.send(script(call(("t_write", arguments))), chat)
    return stream, stream.until("approval_required")


def test_an_approval_raised_over_a2a_is_decided_in_the_inbox(console, gateway, line):
    async def over_a2a(request=None):
        async with CLIENTS["a2a"](gateway) as client:
            if not request:
                return await client.send(script(call(("t_write", {"line": line}))))
            await client.adopt(request)
            return await client.resume()

    card = console.go("inbox").locator(".request", has_text=line)
    with ThreadPoolExecutor(1) as elsewhere:  # Playwright has this thread's event loop
        id = elsewhere.submit(asyncio.run, over_a2a()).result().request
        expect(card).to_contain_text("assistant for admin")
        expect(console.page).to_have_title("(1) Inbox · Narthex")
        assert gateway.effects(line) == 0
        console.press("Approve", card)
        expect(card.get_by_role("status")).to_have_text("Approved")
        seen = elsewhere.submit(asyncio.run, over_a2a(gateway.get(f"/api/approvals/{id}"))).result()
    assert (seen.text, gateway.effects(line)) == (f"did {line}", 1)
    expect(console.page).to_have_title("Inbox · Narthex")


def test_a_link_opens_its_request_after_sign_in_and_shows_exactly_what_will_run(visit, gateway, line):
    arguments = {"line": f"{line}\u202e{hostile.MARKUP}", "account": 2**64 + 1, "amount": "5"}
    stream, request = writing(gateway, **arguments)
    console = visit(gateway.url, **PHONE)
    page = console.page
    page.goto(f"{gateway.url}/decide?request={request['request_id']}).")
    page.get_by_label("Token").fill(TOKEN)
    console.press("Sign in")
    expect(page.locator("dd")).to_have_text([f"{line}U+202E{hostile.MARKUP}", str(2**64 + 1), '"5"'])

    page.get_by_role("button", name="Edit").dblclick()  # the second click must not approve
    editor = page.get_by_label("Arguments")
    shown = editor.input_value()
    assert json.loads(shown) == arguments
    for wrong, complaint in [("{", "not valid JSON"), ("", "a JSON object"), ("{}", "line")]:
        editor.fill(wrong)
        console.press("Approve as edited")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    console.excuse("422")
    editor.fill(shown.replace(f"\\u202e{hostile.MARKUP}", ""))
    with page.expect_request("**/api/approve") as sent:
        console.press("Approve as edited")
    assert json.loads(sent.value.post_data)["arguments"] == arguments | {"line": line}
    assert (stream.finish().last["status"], gateway.effects(line)) == ("completed", 1)


def test_a_denial_keeps_its_reason_while_the_inbox_changes(console, gateway, line):
    stream, _ = writing(gateway, line=line)
    cards = console.go("inbox").locator(".request")
    console.press("Deny")
    console.page.keyboard.type("Not ")
    other, request = writing(gateway, line="other")
    expect(cards).to_have_count(2)
    gateway.cancel(request["run_id"])
    expect(cards.last.get_by_role("status")).to_contain_text("Withdrawn")
    console.page.keyboard.type("today\n")
    assert ("Not today" in stream.finish().last["output"], gateway.effects(line)) == (True, 0)
    other.close()


def test_an_approval_in_a_chat_is_remembered_until_it_is_revoked(console, gateway, line):
    page, write = console.page, call(("t_write", {"line": line}))
    console.send(script(write, write))
    page.get_by_label("Remember").select_option("Remember for this chat")
    expect(page.get_by_text("whatever its arguments")).to_be_visible()
    console.press("Approve")
    expect(page.locator(".call .badge")).to_have_text(["Done", "Done"])
    assert (gateway.effects(line), page.locator(".request").count()) == (2, 0)
    expect(console.go("inbox").locator(".row")).to_contain_text("t_write")
    console.press("Revoke")
    expect(page.locator(".row")).to_have_count(0)
    assert gateway.get("/api/grants")["items"] == []


def test_an_elicitation_is_a_form_made_from_its_schema(console, gateway):
    page = console.page
    stream = gateway.send(script(call(("form_book", {}))))
    console.go("inbox", stream.until("approval_required")["request_id"])
    page.get_by_label("City").fill("Porto")
    page.get_by_label("Nights").fill("3")
    page.get_by_label("Room").select_option("Double room")
    page.get_by_label("Breakfast").check()
    page.get_by_label("parking").check()
    console.press("Send")
    expect(page.locator(".request").get_by_role("status")).to_have_text("Sent")
    answer = {"city": "Porto", "nights": 3, "room": "d", "breakfast": True, "extras": ["parking"]}
    assert json.loads(stream.finish().of("tool_result")[0]["content"]) == answer


def test_a_decision_that_comes_too_late_says_so(console, gateway, line):
    stream, request = writing(gateway, line=line)
    console.set_hidden(True)  # so that it doesn't hear of the other decision
    card = console.go("inbox", request["request_id"]).locator(".request")
    gateway.decide(request, "deny")
    console.press("Approve")
    expect(card.get_by_role("status")).to_have_text("DeniedYour decision came too late.")
    console.excuse("409")
    assert (stream.finish().of("tool_result")[0]["status"], gateway.effects(line)) == ("denied", 0)


def test_a_request_for_another_person_can_only_be_denied(console, line):
    console.send(script(call(("t_allowed", {"line": line}))))
    expect(console.page.locator(".request button")).to_have_text(["Deny"])
    console.press("Deny")
    console.page.keyboard.press("Enter")
    expect(console.page.locator(".call .badge")).to_have_text("Denied")


def test_blanks_are_marked_and_words_from_right_to_left_move_no_numbers(console, gateway):
    arguments = {"line": "a\u00a0b\u2800", "ends": "yes\n", "file": "a\nb\n", "pay": "\u05d0 100 200 \u05d1"}
    stream, request = writing(gateway, **arguments)
    values = console.go("inbox", request["request_id"]).locator("dd")
    expect(values).to_have_text(["aU+00A0bU+2800", '"yes\\n"', "a b", arguments["pay"]])
    lefts = values.last.evaluate(LEFT_OF_EACH_LETTER)
    gateway.cancel(stream.run_id)
    assert lefts == sorted(lefts)


def test_an_edited_call_shows_what_ran_and_the_keyboard_keeps_its_place(console, gateway, line):
    page = console.page
    console.send(script(call(("t_write", {"line": "first"}))))
    console.press("Edit")
    page.get_by_label("Arguments").fill(json.dumps({"line": line, "constructor": "x"}))
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".call summary")).to_have_text(f"t_write{line}, xDone")
    expect(page.locator(".turn")).to_be_focused()
    page.get_by_title("Show the run's steps").click()
    expect(page.locator(".calls .gist")).to_have_text(f"{line}, x")
    assert (gateway.effects(line), gateway.effects("first")) == (1, 0)


def test_a_request_that_has_just_appeared_in_a_chat_takes_no_click(visit, gateway, line):
    console = visit(gateway.url, reduced_motion="reduce").sign_in()
    page, clock = console.page, console.context.new_cdp_session(console.page)
    clock.send("Animation.setPlaybackRate", {"playbackRate": 0})
    console.send(script(call(("t_write", {"line": line}))))
    expect(page.get_by_role("button", name="Approve")).to_have_css("pointer-events", "none")
    clock.send("Animation.setPlaybackRate", {"playbackRate": 1})
    console.press("Approve")
    expect(page.locator(".prose")).to_have_text(f"did {line}")
