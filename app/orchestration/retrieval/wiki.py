"""Keeps a wiki of a collection. Its articles are documents, which note the sources that they were written from."""

from functools import partial
from typing import Annotated

from pydantic import Field

from app.core.run import Run, Step
from app.core.tasks import together
from app.flow.flow import Count, Part, operator
from app.orchestration.jobs import Form, Job
from app.orchestration.retrieval.articles import INDEX, Article, Survey, excerpt, save, survey, withdraw
from app.orchestration.retrieval.strategies import find, search


class Topics(Form):
    titles: list[Annotated[str, Field(pattern=r"^[^\[\]/\n]{1,100}$")]] = Field(max_length=5)


TOPICS, WRITE = Job("wiki.topics", Topics), Job("wiki.write", str)


@operator
async def wiki(run: Run, collection: str, writer: Part, most: Count = 20) -> str:
    """Takes in up to `most` new or changed sources, and writes only the articles that they, or removals, affect."""
    state = Survey(**await run.call("survey", survey, collection := collection.strip()))
    changed = [name for name, version in state.sources.items() if state.taken_in.get(name) != version]
    sources = {title: [*filter(state.sources.get, article.sources)] for title, article in state.articles.items()}
    for n, name in enumerate(changed[:most], start=1):
        text = await run.call(f"read-{n}", excerpt, [collection, name])
        named = (await TOPICS(run, writer, n, name=name, text=text, titles=list(sources))).titles
        sources = {title: [other for other in some if other != name] for title, some in sources.items()}
        for title in named:
            known = next((known for known in sources if known.casefold() == title.casefold().strip()), title.strip())
            sources[known] = sorted({*sources.get(known, ()), name})
    wanted = {title: {name: state.sources[name] for name in some} for title, some in sources.items() if some}
    gone = sorted(state.articles.keys() - wanted.keys())
    due = [title for title in wanted if not (old := state.articles.get(title)) or old.is_stale(wanted[title], gone)]
    write = partial(_write, writer, collection, sorted(wanted))
    await together((run.call(f"article-{n}", write, [title, wanted[title]]) for n, title in enumerate(due, 1)), 4)
    await run.call("withdraw", withdraw, [collection, gone])
    taken_in = {name: version for name, version in state.sources.items() if name not in changed[most:]}
    contents = "\n".join(f"- [[{title}]]" for title in sorted(wanted))
    await run.call("index", partial(save, collection), Article(title=INDEX, text=contents, sources=taken_in))
    written, removed = (", ".join(titles) or "none" for titles in (due, gone))
    return f"Written: {written}. Removed: {removed}. Sources left: {len(changed[most:])}."


async def _write(writer: Step, collection: str, titles: list[str], run: Run, order: tuple[str, dict[str, str]]) -> None:
    title, sources = order
    passages = await find(run, search("parent_child", collections=[collection], names=list(sources)), 1, title)
    text = await WRITE(run, writer, title=title, passages=passages, titles=[t for t in titles if t != title])
    await save(collection, run, Article(title=title, text=text, sources=sources).checked(titles, passages))
