"""Files in a message: documents, pictures, speech and video."""

import base64
import json
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import pytest
from PIL import Image

from tests.conftest import ROOT, outside, program, require
from tests.support import samples
from tests.support.gateway import eventually, unique
from tests.support.model import call, script, text_of, tools_of
from tests.support.samples import attached

PDF = samples.pdf("Cover", "The rent is 900.")
ENCODED = base64.b64encode(PDF).decode()
LETTERS = {"NARTHEX_EMBEDDING_MODEL": "openai:letters"}
FETCH_VOICE = """
from huggingface_hub import hf_hub_download
for ending in (".json", ""):
    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx" + ending)
print(path)
"""


@pytest.fixture(scope="module")
def gateway(launch_once):
    agents = {"windowed": {"context_window": 4000, "tools": "narthex_search_documents"}}
    media = {"transcriber": "openai:whisper-1", "voice": "openai:tts-1:alloy", "minutes": 0.5, "frames": 2}
    return launch_once(
        {"agents": agents, "media": media, "flows": {"panel": {"parallel": ["plain", "plain"]}}}, env=LETTERS
    )


def seen_by(model):
    body = next(body for body in reversed(model.requests) if "messages" in body)
    return next(message for message in reversed(body["messages"]) if message["role"] == "user")


def pictures_in(message):
    urls = [part["image_url"]["url"] for part in message["content"] if part["type"] == "image_url"]
    return [Image.open(BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def bodies():
    url, id = f"data:application/pdf;base64,{ENCODED}", unique
    source = {"type": "data", "value": ENCODED, "mimeType": "application/pdf"}
    file = {"type": "file", "file": {"filename": "lease.pdf", "file_data": url}}
    part = {"type": "file", "mediaType": "application/pdf", "filename": "lease.pdf", "url": url}
    raw = {"raw": ENCODED, "mediaType": "application/pdf", "filename": "lease.pdf"}
    document = {"type": "document", "source": source, "metadata": {"filename": "lease.pdf"}}
    return {
        "/stream": {"query": "", "files": [attached("lease.pdf", PDF)]},
        "/ag-ui": {"threadId": id(), "runId": id(), "messages": [{"id": id(), "role": "user", "content": [document]}]},
        "/v1/chat/completions": {"model": "assistant", "messages": [{"role": "user", "content": [file]}]},
        "/api/chat": {
            "id": id(),
            "trigger": "submit-message",
            "messages": [{"id": id(), "role": "user", "parts": [part]}],
        },
        "/a2a/message:send": {"message": {"messageId": id(), "role": "ROLE_USER", "parts": [raw]}},
    }


@pytest.mark.parametrize("route", bodies())
def test_a_document_is_read_by_page_on_each_http_protocol(gateway, model, route):
    model.requests.clear()
    assert gateway.http.post(route, json=bodies()[route], headers={"a2a-version": "1.0"}).status_code == 200
    assert "[lease.pdf, page 2]\nThe rent is 900." in text_of(seen_by(model))


@pytest.mark.anyio
async def test_a_document_is_read_on_acp_and_mcp(connect, gateway, model):
    blob = {"uri": "file:///lease.pdf", "mimeType": "application/pdf", "blob": ENCODED}
    await (await connect("acp", gateway)).prompt([{"type": "resource", "resource": blob}])
    assert "[lease.pdf, page 2]" in text_of(seen_by(model))
    await (await connect("mcp", gateway)).call("panel", {"query": "Rent?", "files": [attached("flat.pdf", PDF)]})
    assert "[flat.pdf, page 2]" in text_of(seen_by(model))


def test_a_long_file_is_searched_in_its_own_chat_and_goes_with_it(gateway, model, chat):
    text = "Filler about nothing. " * 2000 + "The vault opens at dawn. " + "More filler. " * 2000 + "Quince is extra."
    gateway.ask(
        "When does the vault open?", chat, agent="windowed", files=[attached("long.txt", text.encode("utf-16"))]
    )
    shown = text_of(seen_by(model))
    assert ("too long to show" in shown, "opens at dawn" in shown, len(shown) < 8000) == (True, True, True)
    search = script(call(("narthex_search_documents", {"text": "quince", "limit": 1})))
    assert "Quince is extra." in gateway.ask(search, chat, agent="windowed").of("tool_result")[0]["content"]
    gateway.ask("Hello")
    assert "narthex_search_documents" not in tools_of(model.requests[-1])
    assert gateway.search("quince", strategy="lexical")[0]["collection"] == f"chat:{chat}"
    gateway.http.delete(f"/chats/{chat}")
    assert gateway.search("quince", strategy="lexical") == []
    eventually(
        lambda: not any(b"Quince" in f.read_bytes() for f in gateway.folder.glob(".narthex/documents/*/passages*"))
    )


def test_an_unreadable_attachment_is_named_and_the_chat_goes_on(gateway, model, chat):
    files = [attached("locked.pdf", samples.pdf("x", password="y")), attached("good.docx", samples.word("All well."))]
    assert (
        gateway.output("assistant", "Read.", chat, files=files)
        == "ok\n\n[locked.pdf could not be read, as it is encrypted.]"
    )
    assert "All well." in text_of(seen_by(model))
    assert gateway.output("assistant", "Thanks.", chat) == "ok"
    assert "locked.pdf could not be read" in gateway.ask("Read.", agent="panel", files=files).last["error"]["detail"]
    refusal = gateway.http.post("/stream", json={"query": "See.", "files": [attached("a.png", b"Words", "image/png")]})
    assert (refusal.status_code, "a.png can't be used" in refusal.text) == (422, True)


def test_a_picture_is_typed_by_its_content_turned_upright_and_stripped(gateway, model):
    gateway.ask("See.", files=[attached("holiday.png", samples.photo(), "image/png")])
    (picture,) = pictures_in(seen_by(model))
    assert (picture.format, picture.size, dict(picture.getexif())) == ("JPEG", (200, 900), {})


def test_a_provider_transcribes_and_speaks(gateway, model):
    stream = gateway.ask("", files=[attached("note.wav", samples.silence(2))])
    assert "A recording of 16 kB." in text_of(seen_by(model))
    assert gateway.http.post("/api/speech", json={"run_id": stream.run_id}).content == b"alloy: ok"
    assert "over 0.5 minutes" in gateway.upload({"long.wav": samples.silence(31)}).json()["detail"]


def test_a_mixed_message_with_a_video_gets_one_answer(gateway, model, tmp_path):
    program("bwrap")
    sources = ["-f", "lavfi", "-i", "color=red:d=2[a];color=blue:d=2[b];[a][b]concat", "-f", "lavfi", "-i", "sine=d=4"]
    subprocess.run([program("ffmpeg"), "-v", "error", *sources, tmp_path / "a.mp4"], check=True)
    files = [attached("film.mp4", (tmp_path / "a.mp4").read_bytes()), attached("lease.pdf", PDF)]
    output = gateway.output("assistant", "Compare.", files=files)
    require("did not start" not in output, "a working bubblewrap")
    shown = seen_by(model)
    assert [part in text_of(shown) for part in ("A recording of", "[film.mp4, at 0:0", "The rent is 900.")] == [
        True
    ] * 3
    assert (output, [picture.getpixel((9, 9))[0] > 200 for picture in pictures_in(shown)]) == ("ok", [True, False])
    assert "corrupt" in gateway.upload({"cut.mp4": (tmp_path / "a.mp4").read_bytes()[:200]}).json()["detail"]


def test_a_vision_model_looks_for_a_blind_one_and_pictures_are_found_by_their_pixels(launch, mind, model):
    media = {"vision_model": "openai-chat:eyes", "image_embedder": f"{ROOT}/tests/support/samples.py:by_colour"}
    gateway = launch({"media": media}, {}, LETTERS | {"NARTHEX_MODEL": "openai-chat:blind"})
    mind({"": lambda asked: "A plain wall." if asked.model == "eyes" else asked.text})
    assert "A plain wall." in gateway.output(
        "assistant", "See.", files=[attached("a.png", samples.picture(colour="red"))]
    )
    gateway.add(
        {"b.png": samples.picture(colour="blue"), "g.png": samples.picture(colour="green"), "wall.txt": "A wall."}
    )
    assert [gateway.search(colour, kind="image")[0]["document"] for colour in ("red", "green", "blue")] == [
        "a.png",
        "g.png",
        "b.png",
    ]
    assert len(gateway.search("wall", kind="image", strategy="lexical")) == 3


def test_a_spoken_question_leads_to_its_passage(launch, mind, embedding):
    whisper = outside("TEST_WHISPER")
    voice = subprocess.run([sys.executable, "-c", FETCH_VOICE], capture_output=True, text=True).stdout
    require(voice, "a Piper voice, from Hugging Face")
    steady = json.loads(Path(f"{voice.strip()}.json").read_text()) | {"inference": {"noise_scale": 0, "noise_w": 0}}
    files = {"voice.onnx": Path(voice.strip()).read_bytes(), "voice.onnx.json": json.dumps(steady)}
    media = {"transcriber": f"whisper:{whisper}", "voice": "piper:voice.onnx"}
    gateway = launch({"media": media}, {}, embedding, files=files)
    sound = gateway.http.post("/api/speech", json={"text": "Am I allowed to keep animals in my apartment?"}).content
    gateway.add({"lease.pdf": samples.pdf("The rent is 900.", "No dogs or cats."), "voicemail.wav": sound})
    (heard,) = gateway.search("animals", kind="audio")
    assert (heard["source"], "animals" in heard["text"]) == ("voicemail.wav, at 0:00", True), heard
    mind({"retrieval.answer": lambda asked: json.dumps([found["source"] for found in asked["passages"]])})
    sources = json.loads(gateway.output("rag", "", files=[attached("question.wav", sound, "audio/wav")]))
    assert [source for source in sources if ".pdf" in source] == ["lease.pdf, page 2", "lease.pdf, page 1"]
