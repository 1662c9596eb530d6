"""Each strategy by name, with its shipped prompts, the real embedder and real indexes."""

import pytest

from tests.support.mind import form

MANUAL = "Before all else, unplug it.\n\n" + "Turn it over gently. " * 7 + "\n\nThen loosen the flange nut."
FILES = {
    "pets.txt": "Dogs and cats are not allowed.",
    "codes.txt": "Fault E417 means that the drain is blocked.",
    "rent.txt": "The rent is 900 a month.",
    "manual.txt": MANUAL,
}


@pytest.fixture(scope="module")
def gateway(launch_once, embedding):
    flows = {"narrow": {"search": "federated", "limit": 2}}
    gateway = launch_once({"documents": {"passage_characters": 100}, "flows": flows}, env=embedding)
    gateway.add(FILES, collection="flat")
    gateway.add({"bikes.txt": "Bicycles go in the cellar."}, collection="house")
    return gateway


def first(asked):
    return "{text} [{source}]".format(**asked["passages"][0]) if asked["passages"] else "Nothing."


@pytest.mark.parametrize(
    ("flow", "question", "answer"),
    [
        ("rag", "E417", f"{FILES['codes.txt']} [codes.txt]"),
        ("lexical", "May I have a puppy?", "Nothing."),
        ("vector", "May I have a puppy?", f"{FILES['pets.txt']} [pets.txt]"),
        ("parent_child", "flange nut", f"{MANUAL} [manual.txt]"),
        ("federated", "E417", f"{FILES['codes.txt']} [codes.txt]"),
    ],
)
def test_a_plain_strategy_answers_in_one_call(gateway, mind, flow, question, answer):
    mind({"retrieval.answer": first})
    assert (gateway.output(flow, question), len(mind.asked)) == (answer, 1)


def test_a_federated_search_hears_each_collection(gateway):
    assert [found["source"] for found in gateway.output("narrow", "rent or dogs a month")][1:] == ["bikes.txt"]


def test_hyde_and_fusion_search_with_what_the_model_writes(gateway, mind):
    searches = form(searches=["rent", "monthly rent", "rent 900"])
    mind({"retrieval.imagine": "The rent is 500 a month.", "retrieval.rephrase": searches, "retrieval.answer": first})
    assert [gateway.output(flow, "How dear is it?") for flow in ("hyde", "rag_fusion")] == [
        f"{FILES['rent.txt']} [rent.txt]"
    ] * 2
    assert mind.calls == {"retrieval.imagine": 1, "retrieval.rephrase": 1, "retrieval.answer": 2}


def test_corrective_drops_what_does_not_help_and_searches_again(gateway, mind):
    def grade(asked):
        return form(helpful=[1]) if asked["tried"][1:] else form(helpful=[], search="E417")

    mind({"retrieval.grade": grade, "retrieval.answer": lambda asked: str([p["source"] for p in asked["passages"]])})
    assert (gateway.output("corrective", "It beeps."), len(mind.asked)) == ("['codes.txt']", 3)


def test_self_checking_catches_a_false_citation_that_its_critic_missed(gateway, mind):
    def answer(asked):
        return first(asked) if "faults" in asked.brief else "It is free [lease.pdf, page 9]."

    mind({"retrieval.answer": answer, "retrieval.check": form(unsupported=[])})
    assert (gateway.output("self_checking", "The rent?"), len(mind.asked)) == (f"{FILES['rent.txt']} [rent.txt]", 4)
    mind({"retrieval.answer": "It is free.", "retrieval.check": form(unsupported=["It is not free."])})
    assert gateway.output("self_checking", "The rent?").endswith("don't bear out all of this: It is not free.]")


@pytest.mark.parametrize(("kind", "answer"), [("exact", "Nothing."), ("fact", f"{FILES['pets.txt']} [pets.txt]")])
def test_adaptive_chooses_by_the_kind_of_question(gateway, mind, kind, answer):
    mind({"`exact` is for": form(response=kind), "retrieval.answer": first})
    assert (gateway.output("adaptive", "A puppy?"), len(mind.asked)) == (answer, 2)


def test_a_section_is_found_by_a_question_that_was_written_for_it(gateway, mind):
    question = "Why is my puppy wet?"
    hint = lambda asked: form(summary="A note.", questions=[question] * (asked["name"] == "codes.txt"))  # noqa: E731
    mind({"retrieval.hint": hint, "retrieval.answer": first})
    assert gateway.output("multi_vector", question).endswith("[pets.txt]")
    assert [gateway.output("enrich", "flat") for _ in range(2)] == [
        f"Sections enriched: {n}. Still to do: 0." for n in (4, 0)
    ]
    assert gateway.output("multi_vector", question).endswith("[codes.txt]")


def test_a_wiki_rewrites_only_what_a_changed_source_affects(gateway, mind, line):
    def write(asked):
        said = " ".join("{text} [{source}]".format(**found) for found in sorted(asked["passages"], key=str))
        return f"{said} See [[Coffee]] and [[Nowhere]]."

    def articles():
        listed = gateway.get("/api/documents", collection=f"{line}-wiki")["items"]
        return {one["name"]: gateway.get(f"/api/documents/{one['id']}")["text"] for one in listed}

    mind({"wiki.topics": lambda asked: form(titles=[asked["text"].split()[0]]), "wiki.write": write})
    *_, coffee = gateway.add(
        {"a.txt": "Tea is hot.", "b.txt": "tea is brown.", "c.txt": "Coffee is black."}, collection=line
    )
    assert gateway.output("wiki", line) == "Written: Tea, Coffee. Removed: none. Sources left: 0."
    assert "Tea is hot. [a.txt] tea is brown. [b.txt] See [[Coffee]] and Nowhere." in articles()["Tea.md"]
    assert (gateway.output("wiki", line)[:14], len(mind.asked)) == ("Written: none.", 5)
    gateway.add({"b.txt": "Tea is green."}, collection=line)
    assert (gateway.output("wiki", line)[:13], "is green" in articles()["Tea.md"]) == ("Written: Tea.", True)
    gateway.http.delete(f"/api/documents/{coffee['id']}")
    assert gateway.output("wiki", line) == "Written: Tea. Removed: Coffee. Sources left: 0."
    assert (sorted(articles()), "[[Coffee]]" in str(articles())) == (["Tea.md", "[Contents].md"], False)
    assert "No collection 'nope'" in gateway.ask("nope", agent="wiki").last["error"]["detail"]
