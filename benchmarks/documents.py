"""Document search through the API. Linux only.

python -m benchmarks.documents quality FOLDER    on questions with answer spans
python -m benchmarks.documents scale FOLDER      on 100,000 passages of installed Python source, kept in FOLDER
python -m benchmarks.documents formats           an upload of each format, small and large
"""

import csv
import json
import os
import random
import statistics
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import lancedb
import numpy as np
import psutil

from app.knowledge.minilm import MiniLM
from tests.support import samples
from tests.support.gateway import Gateway
from tests.support.model import Model

EMBEDDING = {"HF_HUB_CACHE": None, "NARTHEX_OFFLINE": None} | {k: v for k, v in os.environ.items() if k[:3] == "HF_"}
PASSAGES, QUERIES = 100_000, 200


@contextmanager
def serving(folder: Path | None = None, **documents: int) -> Iterator[Gateway]:
    with tempfile.TemporaryDirectory() as scratch:
        gateway = Gateway(folder or Path(scratch), Model(), {"documents": documents}, {}, EMBEDDING).start()
        try:
            yield gateway
        finally:
            gateway.stop()


def quality(data: Path) -> None:
    """A span counts as found if the best five passages hold at least half of it."""
    texts = {file.name: file.read_text() for file in data.glob("*.md")}
    questions = [q for q in csv.DictReader((data / "questions.csv").open()) if f"{q['corpus_id']}.md" in texts]
    print(f"{len(questions)} questions\n\n| Search | Spans found | Their characters found |\n|---|---|---|")
    with serving() as gateway:
        gateway.add(texts)
        for strategy in ("lexical", "vector", "hybrid"):
            shares = []
            for question in questions:
                text, covered = texts[f"{question['corpus_id']}.md"], set()
                for hit in gateway.search(question["question"], strategy=strategy, limit=5):
                    start = -1
                    while (start := text.find(hit["text"], start + 1)) >= 0:
                        covered.update(range(start, start + len(hit["text"])))
                spans = (range(span["start_index"], span["end_index"]) for span in json.loads(question["references"]))
                shares += [len(covered.intersection(span)) / len(span) for span in spans]
            print(f"| {strategy} | {statistics.mean(s >= 0.5 for s in shares):.3f} | {statistics.mean(shares):.3f} |")


def milliseconds(times: list[float]) -> str:
    return f"{statistics.median(times) * 1000:.1f} / {statistics.quantiles(times, n=20)[-1] * 1000:.1f} ms"


def timed(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def first_tokens(gateway: Gateway) -> str:
    times = []
    for _ in range(100):
        began, stream = time.perf_counter(), gateway.send("Hello")
        stream.until("text_delta")
        times.append(time.perf_counter() - began)
        stream.finish()
        time.sleep(0.1)
    return f"{milliseconds(times)}, at worst {max(times) * 1000:.0f} ms"


def sources() -> list[Path]:
    found = [
        file for file in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")) if 9000 < file.stat().st_size < 10**6
    ]
    return random.Random(0).sample(found, len(found))


def fill(gateway: Gateway, files: list[Path]) -> None:
    began, first = time.perf_counter(), sum(totals["passages"] for totals in gateway.get("/api/collections")["items"])
    count, process = first, psutil.Process(gateway.process.pid)
    while count < PASSAGES and (batch := [files.pop() for _ in range(min(10, len(files)))]):
        receipts = gateway.add({f"{file.parent}/{file.name}": file.read_bytes() for file in batch})
        before, count = count, count + sum(r["passages"] for r in receipts if r["status"] == "added")
        if before // 10_000 < count // 10_000:
            sizes = [f"{member.memory_info().rss / 2**20:.0f}" for member in (process, *process.children())]
            rate = (count - first) / (time.perf_counter() - began)
            print(
                f"{count} passages, {rate:.0f} a second. MB of the gateway and its workers: {' + '.join(sizes)}",
                flush=True,
            )


def scale(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    files = sources()
    held_out, files = files[:400], files[400:]
    lines = [line.strip().strip('"') for file in held_out for line in file.read_text().splitlines() if '"""' in line]
    queries = random.Random(0).sample(sorted({line for line in lines if len(line.split()) > 5}), QUERIES)
    with serving(folder, passage_characters=300) as gateway:
        fill(gateway, files)
        gateway.search("warm up"), time.sleep(10)
        for strategy in ("hybrid", "lexical", "vector", "parent_child"):
            print(strategy, milliseconds([timed(gateway.search, query, strategy=strategy) for query in queries]))
        print("filtered by kind", milliseconds([timed(gateway.search, query, kind="text") for query in queries]))
        print(f"Recall@10 beside exact search: {recall(gateway, queries):.3f}")
        print("First token, idle:", first_tokens(gateway))
        batch = {str(file): file.read_bytes() for file in held_out[:60]}
        (ingest := threading.Thread(target=gateway.add, args=(batch,), kwargs={"collection": "more"})).start()
        print(
            "First token, during an ingest:", first_tokens(gateway), "" if ingest.is_alive() else "(which ended first)"
        )
        ingest.join()
        print(f"A delete: {timed(gateway.http.delete, '/api/collections/more', timeout=600):.1f} s")


def recall(gateway: Gateway, queries: list[str]) -> float:
    db, model, shares = lancedb.connect(gateway.folder / ".narthex/index/vectors-lancedb"), MiniLM(offline=True), []
    vectors = np.stack(db.open_table(db.list_tables().tables[0]).to_arrow()["vector"].to_numpy())
    for query in queries:
        asked = np.array(model._embed(query), np.float32)
        tenth = np.partition(vectors @ asked, -10)[-10]
        hits = gateway.search(query, strategy="vector")
        shares.append(sum(hit["score"] >= tenth / np.linalg.norm(asked) - 1e-5 for hit in hits) / 10)
    return statistics.mean(shares)


def formats() -> None:
    sentence, scan = "The quick brown fox jumps over dog {}. ", samples.picture("The boiler is serviced in March.")
    makers = {
        "pdf": lambda n: samples.pdf(*(sentence.format(page) * 3 for page in range(n))),
        "scan.pdf": lambda n: samples.pdf(*[scan] * max(1, n // 25)),
        "docx": lambda n: samples.word("".join(map(sentence.format, range(n * 25)))),
        "xlsx": lambda n: samples.workbook(S=[["id", "note"], *([row, sentence.format(row)] for row in range(n * 20))]),
        "pptx": lambda n: samples.slides(*((sentence.format(slide), "") for slide in range(n))),
        "txt": lambda n: "".join(map(sentence.format, range(n * 25))),
    }
    with serving() as gateway:
        print(f"The first upload: {timed(gateway.add, {'a.txt': 'Hello'}):.1f} s")
        print("\n| Passages, and seconds | Small | Large |\n|---|---|---|")
        for ending, make in makers.items():
            cells = []
            for size in (1, 500):
                data, began = make(size), time.perf_counter()
                (receipt,) = gateway.add({f"{size}.{ending}": data})
                cells.append(f"{receipt['passages']} in {time.perf_counter() - began:.2f}")
            print(f"| {ending} | {' | '.join(cells)} |")


if __name__ == "__main__":
    {"quality": quality, "scale": scale, "formats": formats}[sys.argv[1]](*map(Path, sys.argv[2:]))
