"""Gives each section of a collection a summary and likely questions, by which `multi_vector` finds it."""

from collections import defaultdict
from functools import partial
from typing import Any

from app.core.encoding import Json
from app.core.run import Run, Step
from app.core.tasks import together
from app.flow.flow import Count, Part, operator
from app.knowledge.documents.documents import Documents
from app.orchestration.jobs import Form, Job


class Hints(Form):
    summary: str
    questions: list[str]


HINT = Job("retrieval.hint", Hints)


@operator
async def enrich(run: Run, collection: str, writer: Part, most: Count = 150) -> str:
    """Up to `most` sections that have none yet, at one model call each."""
    due = await run.call("sections", partial(_lacking, most), collection.strip())
    for n, (id, document) in enumerate(due["documents"].items(), start=1):
        await run.call(f"document-{n}", partial(_annotate, writer, id), document)
    done = sum(len(document["sections"]) for document in due["documents"].values())
    return f"Sections enriched: {done}. Still to do: {due['all'] - done}."


async def _lacking(most: int, run: Run, collection: str) -> Json:
    documents: Documents = run.directory.documents
    due, count = dict[str, Json](), 0
    for document in await documents.ready_in(run.owner, collection):
        hints, sections = await documents.hints_of(document), defaultdict[str, str](str)
        for passage in await documents.passages_of(document):
            sections[str(passage.section)] += passage.text
        for section in (section for section in sections if section not in hints):
            if (count := count + 1) <= most:
                due.setdefault(document.id, {"name": document.name, "sections": {}})["sections"][section] = sections[
                    section
                ]
    return {"documents": due, "all": count}


async def _annotate(writer: Step, id: str, run: Run, document: Any) -> None:
    documents, sections = run.directory.documents, document["sections"]
    made = await together((HINT(run, writer, n, name=document["name"], text=text) for n, text in sections.items()), 8)
    hints = {n: [one.summary, *one.questions[:4]] for n, one in zip(sections, made, strict=True)}
    await documents.add_hints(await documents.get(run.owner, id), hints)
