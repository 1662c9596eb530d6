"""Answers that cite the passages which they rest on."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from app.core.run import Run
from app.flow.flow import Part, operator
from app.orchestration.jobs import Form, Job, Rounds
from app.orchestration.retrieval.strategies import Found, find


class Check(Form):
    unsupported: list[str]
    search: str | None = Field(None, description="Leave it out if nothing is missing.")


ANSWER, CHECK = Job("retrieval.answer", str), Job("retrieval.check", Check)
CITATION = re.compile(r"(?<!\[)\[([^\[\]\n]*\.\w{2,5}(?:, [^\[\]\n]*)?)\](?![(\]])")


def false_citations(text: str, passages: Sequence[Found]) -> list[str]:
    """What looks like a file's name in brackets, and is no passage's source."""
    sources = {passage.source for passage in passages}
    cited = (source.strip() for several in CITATION.findall(text) for source in several.split(";"))
    return [f"[{source}] is not the source of any passage." for source in dict.fromkeys(cited) if source not in sources]


@operator
async def rag(run: Run, question: Any, writer: Part, by: Part) -> str:
    return await ANSWER.answering(True)(run, writer, question=question, passages=await find(run, by, 1, question))


@operator
async def self_checking(
    run: Run, question: Any, writer: Part, by: Part, critic: Part | None = None, rounds: Rounds = 2
) -> str:
    """An answer that its passages don't bear out is written again, with more of them if the critic asks."""
    passages, wanted, earlier = list[Found](), question, dict[str, Any]()
    for round in range(1, rounds + 1):
        passages = list(dict.fromkeys([*passages, *(await find(run, by, round, wanted) if wanted else ())]))
        answer = await ANSWER(run, writer, round, question=question, passages=passages, **earlier)
        check = await CHECK(run, critic or writer, round, question=question, passages=passages, answer=answer)
        faults, wanted = [*check.unsupported, *false_citations(answer, passages)], check.search
        if not (faults or wanted):
            break
        earlier = {"draft": answer, "faults": faults}
    return f"{answer}\n\n[The documents don't bear out all of this: {' '.join(faults)}]" if faults else answer
