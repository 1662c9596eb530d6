"""A wiki's articles, as the documents of the collection `NAME-wiki`. Each write can safely be made twice."""

import re
from collections.abc import Collection, Mapping, Sequence
from io import BytesIO

from app.core.run import Run
from app.knowledge.documents.document import Query
from app.knowledge.documents.documents import Documents
from app.orchestration.jobs import Form
from app.orchestration.retrieval.answering import false_citations
from app.orchestration.retrieval.strategies import Found

INDEX, EXCERPT, STRETCHES = "[Contents]", 20_000, 10
LINK = re.compile(r"\[\[([^\[\]\n]+)\]\]")


class Article(Form):
    title: str
    text: str = ""
    sources: dict[str, str]
    """The hash of each, by its name."""
    links: list[str] = []

    def is_stale(self, sources: Mapping[str, str], gone: Collection[str]) -> bool:
        return self.sources != sources or any(link in gone for link in self.links)

    def checked(self, titles: Collection[str], passages: Sequence[Found]) -> "Article":
        """With no link that leads nowhere, and with what it was written from."""
        text = LINK.sub(lambda link: link[0] if link[1] in titles else link[1], self.text.strip())
        read = dict.fromkeys(f"- {passage.source}" for passage in passages)
        text = "\n".join([text, "", "## Sources", "", *read, *false_citations(text, passages)])
        return self.model_copy(update={"text": text, "links": sorted(set(LINK.findall(text)))})


class Survey(Form):
    sources: dict[str, str]
    taken_in: dict[str, str]
    articles: dict[str, Article]


def _wiki_of(collection: str) -> str:
    return f"{collection}-wiki"


async def survey(run: Run, collection: str) -> Survey:
    documents: Documents = run.directory.documents
    kept = await documents.listed(run.owner, Query(collections=[_wiki_of(collection)]))
    articles = {d.metadata["title"]: Article(**d.metadata) for d in reversed(kept) if "links" in d.metadata}
    emptied = articles and not documents.has(run.owner, collection)
    sources = {d.name: d.sha256 for d in ([] if emptied else await documents.ready_in(run.owner, collection))}
    index = articles.pop(INDEX, None)
    return Survey(sources=sources, taken_in=index.sources if index else {}, articles=articles)


async def excerpt(run: Run, source: Sequence[str]) -> str:
    """Of a long one, stretches from all through it."""
    documents: Documents = run.directory.documents
    found = await documents.listed(run.owner, Query(collections=[source[0]], names=[source[1]]))
    text = "".join([await documents.text_of(document) for document in found if document.status == "ready"])
    if len(text) <= EXCERPT:
        return text
    return " [...] ".join(text[len(text) * n // STRETCHES :][: EXCERPT // STRETCHES] for n in range(STRETCHES))


async def save(collection: str, run: Run, article: Article) -> None:
    documents: Documents = run.directory.documents
    page, about = BytesIO(f"# {article.title}\n\n{article.text}\n".encode()), article.model_dump(exclude={"text"})
    await documents.finish(
        await documents.store(run.owner, _wiki_of(collection), f"{article.title}.md", page, "text/markdown", about)
    )


async def withdraw(run: Run, order: tuple[str, list[str]]) -> None:
    documents: Documents = run.directory.documents
    query = Query(collections=[_wiki_of(order[0])], names=[f"{title}.md" for title in order[1]])
    for document in await documents.listed(run.owner, query) if query.names else ():
        await documents.delete(document)
