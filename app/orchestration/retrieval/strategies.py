"""Each takes a question and gives passages, so any of them can be another's `by`."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from app.core.encoding import as_text
from app.core.run import Run, Step
from app.core.spec import Texts
from app.core.tasks import together
from app.flow.flow import Part, operator
from app.flow.leaves import Typed
from app.knowledge.documents.document import Strategy, Where
from app.knowledge.documents.search import by_rank
from app.knowledge.reading.kinds import Kind
from app.orchestration.jobs import Form, Job, Rounds
from app.tools.documents import SEARCH


class Found(Form, frozen=True):
    source: str
    text: str


class Searches(Form):
    searches: list[str]


class Grades(Form):
    helpful: list[int]
    search: str | None = Field(None, description="Leave it out if the helpful ones are enough.")


FOUND = Typed(list[Found])
IMAGINE, REPHRASE = Job("retrieval.imagine", str), Job("retrieval.rephrase", Searches)
GRADE = Job("retrieval.grade", Grades)


async def find(run: Run, by: Step, n: int, question: Any) -> list[Found]:
    return list(FOUND.read(await run.call(f"search-{n}", by, question), "What was found"))


async def find_all(run: Run, by: Step, questions: Sequence[Any]) -> list[Found]:
    """The rankings fused, and as long as the longest of them."""
    rankings = await together(find(run, by, n, question) for n, question in enumerate(questions, start=1))
    return [found for found, _ in by_rank(rankings)][: max(map(len, rankings))]


@operator
async def search(
    run: Run,
    question: Any,
    strategy: Strategy,
    collections: Texts | None = None,
    kind: Kind | None = None,
    names: Texts | None = None,
    where: Where | None = None,
    limit: Annotated[int, Field(ge=1, le=50)] = 8,
) -> list[Found]:
    query = {"strategy": strategy, "collections": collections, "kind": kind, "names": names, "where": where}
    arguments = {"text": as_text(question), "limit": limit} | {key: value for key, value in query.items() if value}
    return list(FOUND.read(await run.directory.tool(SEARCH, arguments)(run, {}), "What was found"))


@operator
async def hyde(run: Run, question: Any, writer: Part, by: Part) -> list[Found]:
    """Search with an imagined answer, as well as with the question."""
    return await find_all(run, by, [await IMAGINE(run, writer, question=question), question])


@operator
async def rag_fusion(run: Run, question: Any, writer: Part, by: Part, searches: Rounds = 4) -> list[Found]:
    """Search with several wordings."""
    others = (await REPHRASE(run, writer, question=question, wanted=searches)).searches
    return await find_all(run, by, [question, *others[:searches]])


@operator
async def corrective(run: Run, question: Any, grader: Part, by: Part, rounds: Rounds = 2) -> list[Found]:
    """Keep only the passages that help, and search again in other words while they are not enough."""
    kept, tried = list[Found](), [question]
    for round in range(1, rounds + 1):
        passages = dict(enumerate(dict.fromkeys([*kept, *await find(run, by, round, tried[-1])]), start=1))
        grades = await GRADE(run, grader, round, question=question, passages=passages, tried=tried)
        kept = [found for n, found in passages.items() if n in grades.helpful]
        if not grades.search:
            break
        tried = [*tried, grades.search]
    return kept
