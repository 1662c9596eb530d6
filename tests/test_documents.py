import json
import random
import shutil
import subprocess
import threading
from contextlib import suppress
from datetime import date, time

import httpx2
import lancedb
import pytest

from tests.conftest import program
from tests.support import samples
from tests.support.gateway import NARTHEX, eventually, unique
from tests.support.model import tools_of

LETTERS = {"NARTHEX_EMBEDDING_MODEL": "openai:letters"}
TEXT = "Name;Stadt\nJürgen Müller;Köln – café “x” 5 €\n"  # noqa: RUF001


@pytest.fixture(scope="module")
def gateway(launch_once, embedding):
    gateway = launch_once(env=embedding)
    prices = [
        ["Price list"],
        ["item", "price", "stock"],
        *([f"bolt {n}", n, 1] for n in range(200)),
        ["espresso machine", 349, 2],
    ]
    files = {
        "lease.pdf": samples.pdf("The rent is due on the first of the month.", "Dogs and cats are not allowed."),
        "minutes.docx": samples.word("The board chose Lisbon for the retreat."),
        "shop.xlsx": samples.workbook(Staff=[["name"], ["Ann"]], Prices=prices),
        "talk.pptx": samples.slides(("Welcome", ""), ("Roadmap", "Mention the merger.")),
        "page.html": "<script>var hidden</script><h1>Opening hours</h1><p>We open at nine.",
        "notes.md": "# Wifi\n\nThe router is behind the bookcase.",
    }
    assert [receipt["status"] for receipt in gateway.add(files, collection="office")] == ["added"] * 6
    return gateway


@pytest.mark.parametrize(
    ("question", "source", "text"),
    [
        ("May I keep a pet?", "lease.pdf, page 2", "Dogs and cats are not allowed."),
        ("Where is the retreat?", "minutes.docx", "Lisbon"),
        ("How much does the espresso machine cost?", "shop.xlsx, sheet Prices", "item: espresso machine; price: 349"),
        ("merger", "talk.pptx, slide 2", "Roadmap\nMention the merger."),
        ("When do you open?", "page.html", "# Opening hours\n\nWe open at nine."),
        ("internet box", "notes.md", "router"),
    ],
)
def test_a_question_leads_to_its_passage(gateway, question, source, text):
    (hit,) = gateway.search(question, limit=1, collection="office")
    assert (hit["source"], text in hit["text"], hit["document"]) == (source, True, source.split(",")[0])


def test_a_scanned_page_is_read(gateway, line):
    program("tesseract")
    scan = samples.picture("The boiler is serviced every March.")
    gateway.add(
        {"scan.pdf": samples.pdf("A cover.", samples.turned(scan, 180)), "sign.png": samples.turned(scan, 90)},
        collection=line,
    )
    (hit,) = gateway.search("When is the heating maintained?", collection=line, kind="text", limit=1)
    assert (hit["page"], hit["text"]) == (2, "The boiler is serviced every March.")
    assert [hit["document"] for hit in gateway.search("boiler", kind="image", strategy="lexical")] == ["sign.png"]


@pytest.mark.parametrize("ending", ["txt", "md", "csv", "html"])
def test_a_file_gives_the_same_text_however_it_was_saved(gateway, line, ending):
    saved = {f"{way}.{ending}": TEXT.replace("\n", "\r\n").encode(way) for way in ("utf-8-sig", "utf-16", "cp1252")}
    receipts = gateway.add({f"clean.{ending}": TEXT} | saved, collection=line)
    (text,) = {gateway.get(f"/api/documents/{receipt['id']}")["text"] for receipt in receipts}
    assert ("Jürgen Müller | Köln" if ending == "csv" else TEXT[11:-1]) in text


@pytest.mark.parametrize(
    ("name", "data", "text"),
    [
        ("a.html", "<form><p>Rent is due.</p></form><p>Copyright</p>", "Rent is due."),
        ("a.docx", samples.word_table([["Who", "Debit", "Credit"], ["Al", "", "500"]]), "| Al  |       | 500    |"),
        ("b.docx", samples.word_table([["x"]]), "Qty\t12\t500"),
        ("a.csv", 'Report, 2024\n\nName;Price;Size\nA;1,5;5" wide\nB;2,5;Y\n', 'Name: A; Price: 1,5; Size: 5" wide\n'),
        (
            "a.xlsx",
            samples.workbook(S=[["Opens", time(9, 30)], ["Since", date(2024, 1, 2)]]),
            "09:30:00\nSince | 2024-01-02\n",
        ),
        ("a.txt", "Zażółć gęślą jaźń, proszę pana.".encode("cp1250"), "gęślą"),
        ("b.txt", "It’s £5 for the naïve señor.".encode("cp1252"), "It’s £5 for the naïve señor."),  # noqa: RUF001
        ("a.log", "\x1b[31mred\x1b[0m", "red"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 7 else "",
)
def test_nothing_is_lost_or_run_together(gateway, line, name, data, text):
    (receipt,) = gateway.add({name: data}, collection=line)
    assert text in gateway.get(f"/api/documents/{receipt['id']}")["text"]


def test_words_are_found_in_any_case_and_script(gateway, line):
    gateway.add({"a.txt": "MÜLLER GMBH uses PostgreSQL. 我的猫很可爱"}, collection=line, metadata='{"year": "abc"}')
    found = [
        gateway.search(word, collection=line, strategy="lexical") for word in ("müller", "postgresql", "sql", "猫")
    ]
    assert (all(found), gateway.search("uses", collection=line, where='{"year": 0}')) == (True, [])


def test_a_bad_file_is_refused_by_name_and_the_rest_go_in(gateway, line):
    bad = {
        "cut.pdf": (samples.pdf("Text")[:300], "corrupt"),
        "fake.pdf": (b"Just words", "not the .pdf file"),
        "locked.pdf": (samples.pdf("Text", password="secret"), "encrypted"),
        "cut.docx": (samples.word("Text")[:3000], "corrupt"),
        "bomb.docx": (samples.bomb(), "unpacks to over 200 MB"),
        "empty.txt": (b"", "empty"),
        "blank.txt": (b" \n", "no text"),
        "cut.png": (samples.picture()[:100], "corrupt"),
        "program": (b"\x7fELF" + bytes(100), "What can be read is PDF"),
    }
    *refused, good = gateway.add(
        {name: data for name, (data, _) in bad.items()} | {"good.txt": "Fine."}, collection=line
    )
    assert [r["error"] for r in refused if r["name"] not in r["error"] or bad[r["name"]][1] not in r["error"]] == []
    assert [document["id"] for document in gateway.get("/api/documents", collection=line)["items"]] == [good["id"]]
    response = gateway.upload({"empty.txt": b""})
    assert (response.status_code, response.json()["detail"]) == (422, "empty.txt was refused, as it is empty.")


@pytest.mark.parametrize(
    ("params", "status"),
    [
        ({"q": " "}, 422),
        ({"q": "x", "where": "year=1"}, 422),
        ({"q": "x", "where": '{"a\\" OR 1": 1}'}, 422),
        ({"q": "x", "collection": "ofice"}, 404),
        ({"q": '\') OR "1" AND * \0 (', "where": '{"a": "\' OR 1=1"}'}, 200),
        ({"q": '"rent" AND NOT (due* ~2'}, 200),
        ({"q": "the"}, 200),
    ],
)
def test_a_search_takes_any_text_and_refuses_a_bad_filter(gateway, params, status):
    assert gateway.http.get("/api/search", params=params).status_code == status


def test_an_unchanged_file_is_skipped_and_a_changed_one_replaced(gateway, line):
    def add(text, **fields):
        return gateway.add({"a.txt": text}, collection=line, **fields)[0]

    first = add("Apples are red.", metadata='{"year": 2025}')
    assert add("Apples are red.") == first | {"status": "unchanged"}
    assert add("Apples are green.")["status"] == "replaced"
    gateway.add({"b.txt": "Apples are sweet."}, collection=line, metadata='{"year": 2026, "draft": true}')
    for where, found in [
        ({"year": 2025}, ["Apples are green."]),
        ({"draft": True}, ["Apples are sweet."]),
        ({"year": 1}, []),
    ]:
        assert [hit["text"] for hit in gateway.search("apples", collection=line, where=json.dumps(where))] == found
    (totals,) = [totals for totals in gateway.get("/api/collections")["items"] if totals["name"] == line]
    assert totals == {"name": line, "documents": 2, "passages": 2, "size": 34, "embedded": 2}


def test_a_deleted_document_is_on_no_disk(on_sqlite, gateway, line):
    data, secret = gateway.folder / ".narthex", "zyxwvuqz"

    def traces(*needles):
        return [file for file in data.rglob("*") if file.is_file() and any(n in file.read_bytes() for n in needles)]

    def tables():
        folders = [lancedb.connect(folder) for folder in (data / "index").glob("*/")]
        return [db.open_table(name) for db in folders for name in db.list_tables().tables]

    doomed, other = gateway.add({"a.txt": f"The password is {secret}.", "b.txt": "Kept."}, collection=line)
    (vector,) = [
        t.search().where(f"document = '{doomed['id']}'").to_arrow() for t in tables() if "vector" in t.schema.names
    ]
    needles = secret.encode(), vector["vector"].to_numpy()[0].tobytes()
    gateway.http.delete(f"/api/documents/{other['id']}")  # so that it has been compacted and indexed with others
    assert all(map(traces, needles))
    assert gateway.http.delete(f"/api/documents/{doomed['id']}").status_code == 200
    assert (traces(*needles), [len(table.list_versions()) for table in tables()]) == ([], [1, 1])
    assert gateway.http.get(f"/api/documents/{doomed['id']}").status_code == 404
    assert gateway.search("router", limit=1)[0]["document"] == "notes.md"


def test_the_tool_is_offered_only_while_there_are_documents(launch, model):
    gateway = launch()

    def offered():
        gateway.ask("Hello")
        return "narthex_search_documents" in tools_of(model.requests[-1])

    assert (gateway.search("rent"), offered(), (gateway.folder / ".narthex/index").exists()) == ([], False, False)
    gateway.add({"lease.pdf": samples.pdf("Cover", "The rent is 900.")})  # with no embedder, so by words alone
    assert (offered(), gateway.http.get("/api/search?q=rent&strategy=vector").status_code) == (True, 503)
    found = json.loads(gateway.use("narthex_search_documents", {"text": "rent"})["content"])
    assert found == [{"source": "lease.pdf, page 2", "text": "The rent is 900."}]
    assert (gateway.http.delete("/api/collections/default").status_code, offered()) == (200, False)


def spaces_of(gateway):
    if "NARTHEX_TEMPORAL_ADDRESS" in gateway.env:
        return gateway.sql("SELECT 1 FROM pg_tables WHERE tablename LIKE ?", "narthex_%")
    return list(gateway.folder.glob(".narthex/**/vectors-lancedb/*.lance"))


def test_an_agents_key_can_add_documents_but_not_delete_them(gateway):
    agent = gateway.member("agent")
    (receipt,) = agent.add({"a.txt": "Kept."})
    paths = f"/api/documents/{receipt['id']}", "/api/collections/default"
    assert [agent.http.delete(path).status_code for path in paths] == [403, 403]


def test_metadata_is_matched_by_its_type(gateway, line):
    values = ["2.5", 2.5, "true", True, "a\0"]
    for n, value in enumerate(values):
        gateway.add({f"{n}.txt": "Text."}, collection=line, metadata=json.dumps({"it": value}))
    for n, value in enumerate(values[:4]):
        found = gateway.get("/api/documents", collection=line, where=json.dumps({"it": value}))["items"]
        assert [document["name"] for document in found] == [f"{n}.txt"]


def test_a_batch_goes_on_after_a_crash_and_a_new_embedder_embeds_it_again(launch, model):
    gateway = launch(env=LETTERS)
    files = {f"{n}.txt": f"Note {n} " + "cab " * n for n in range(12)}

    def upload():
        with suppress(httpx2.TransportError):
            gateway.upload(files)

    def embedded():
        return [totals["embedded"] for totals in gateway.get("/api/collections")["items"]] == [12]

    threading.Thread(target=upload).start()
    eventually(lambda: len(gateway.get("/api/documents")["items"]) == 12)
    gateway.restart()
    eventually(embedded)
    gateway.env["NARTHEX_EMBEDDING_MODEL"] = "openai:short"
    gateway.restart()
    eventually(embedded)
    assert len(spaces_of(gateway)) == 1
    assert sorted(hit["document"] for hit in gateway.search("cab", strategy="vector", limit=99)) == sorted(files)
    gateway.stop()
    for index in list(gateway.folder.glob(".narthex/**/index")):
        shutil.rmtree(index)
    gateway.start()
    assert sorted(hit["document"] for hit in gateway.search("note", strategy="lexical", limit=99)) == sorted(files)
    eventually(embedded)
    model.holds["no embeddings"].set()
    gateway.add({"refused.txt": "Note"})
    model.holds["no embeddings"].clear()
    assert len(gateway.search("cab", strategy="vector", limit=99)) == 12


@pytest.mark.parametrize("seed", range(2))
def test_search_agrees_with_the_list_after_any_changes(gateway, seed):
    rng, collection, held = random.Random(seed), unique(), {"kept.txt": "common ground"}
    gateway.add(held, collection=collection)
    for _ in range(12):
        listed = {d["name"]: d["id"] for d in gateway.get("/api/documents", collection=collection)["items"]}
        if (name := f"{rng.randrange(3)}.txt") in held and rng.random() < 0.3:
            gateway.http.delete(f"/api/documents/{listed[name]}")
            del held[name]
        else:
            held[name] = f"common {rng.choice(['tea', 'jam', 'oil'])}"
            gateway.add({name: held[name]}, collection=collection)
        hits = gateway.search("common", collection=collection, strategy=rng.choice(["hybrid", "lexical", "vector"]))
        assert sorted((hit["document"], hit["text"]) for hit in hits) == sorted(held.items())


def test_the_command_works_with_and_without_a_gateway(launch):
    files = {"docs/a.txt": "Alpha", "docs/sub/a.txt": "Beta", "docs/.env": "KEY=1", "docs/bad.pdf": "Not one"}
    gateway = launch(env=LETTERS, files=files)

    def ingest(*paths, **env):
        line = [NARTHEX, "ingest", *paths]
        done = subprocess.run(line, cwd=gateway.folder, env=gateway.env | env, capture_output=True, text=True)
        return done.returncode, done.stdout.strip(), done.stderr

    status, said, complaints = ingest("docs", "absent.txt", NARTHEX_URL=gateway.url)
    assert (status, said) == (1, "2 added, 2 refused")
    assert ("docs/bad.pdf was refused" in complaints, "absent.txt was refused" in complaints) == (True, True)
    gateway.stop()
    (gateway.folder / "docs/a.txt").write_text("Gamma")
    assert ingest("docs/a.txt", "docs/sub") == (0, "1 replaced, 1 unchanged", "")
    found = {hit["document"]: hit["text"] for hit in gateway.start().search("gamma")}
    assert found == {"docs/a.txt": "Gamma", "docs/sub/a.txt": "Beta"}
