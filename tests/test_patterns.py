import re
from fractions import Fraction
from itertools import permutations
from operator import add, mul, sub, truediv

import pytest

from tests.support.mind import form
from tests.support.model import call, say

PANEL = dict.fromkeys("abc", "plain")
TREE = {"tree_of_thoughts": "plain", "width": 2, "depth": 3}
FLOWS = {
    "weighted": {"debate": PANEL, "vote": "weighted", "weights": [1, 1, 3], "rounds": 1},
    "majority": {"debate": PANEL, "rounds": 1},
    "moderated": {"debate": PANEL, "vote": "moderator", "moderator": "plain", "rounds": 1},
    "two_models": {"mixture": "plain", "models": ["openai-chat:one", "openai-chat:two"]},
    "own_personas": {"personas": {"pirate": "You are a pirate.", "judge": "You are a nun."}, "agent": "plain"},
    "desk": {"handoff": {"front": "plain", "sales": "plain", "legal": "plain"}, "allow": {"front": "sales"}},
    "circle": {"handoff": {"ping": "plain", "pong": "plain"}, "hops": 3},
    **{search: TREE | {"search": search, "beam": 1} for search in ("breadth", "depth", "beam")},
    "game": {"tree_of_thoughts": "plain", "search": "depth", "width": 50, "expansions": 100},
    "ucb": {"lats": "plain", "width": 2, "expansions": 4},
    "greedy": {"lats": "plain", "width": 2, "expansions": 4, "exploration": 0},
    "small_swarm": {"swarm": "plain", "most": 3},
}


@pytest.fixture(scope="module")
def gateway(launch_once):
    return launch_once({"flows": FLOWS, "limits": {"model_calls": 1000}})


def test_reflection_revises_until_the_critic_is_content(gateway, mind):
    mind(
        {
            "reflection.draft": "v1",
            "reflection.review": lambda asked: form(feedback="More.", good_enough=asked["draft"] == "v1 More. More."),
            "reflection.revise": lambda asked: f"{asked['draft']} {asked['feedback']}",
        }
    )
    stream = gateway.ask("Write.", agent="reflection")
    assert stream.last["output"] == "v1 More. More."
    assert mind.calls == {"reflection.draft": 1, "reflection.review": 3, "reflection.revise": 2}
    assert stream.last["usage"]["model_calls"] == 6


def test_a_draft_is_revised_only_for_the_principles_that_it_breaks(gateway, mind):
    mind(
        {
            "reflection.draft": "Rude.",
            "constitution.critique": lambda asked: form(critique="Unfair.", broken="is fair" in asked["principle"]),
            "constitution.revise": "Fair.",
        }
    )
    assert gateway.output("constitutional", "Write.") == "Fair."
    assert [asked["draft"] for asked in mind.of("constitution.critique")] == ["Rude."] * 3 + ["Fair."]
    assert mind.calls == {"reflection.draft": 1, "constitution.critique": 4, "constitution.revise": 1}


@pytest.mark.parametrize(
    ("flow", "answer", "agreement", "calls"),
    [("majority", "Red", 0.67, 3), ("weighted", "Blue", 0.6, 3), ("moderated", "Green", 0.67, 4)],
)
def test_a_debate_is_decided_by_its_vote(gateway, mind, flow, answer, agreement, calls):
    answers = {"a": "Red", "b": " red.", "c": "Blue"}
    mind(
        {
            "debate.argue": lambda asked: form(argument="So.", answer=answers[asked["you"]]),
            "debate.rule": form(argument="Neither.", answer="Green"),
        }
    )
    outcome = gateway.output(flow, "Which?")
    assert (outcome["answer"], outcome["agreement"], len(mind.asked)) == (answer, agreement, calls)


def test_debaters_hear_each_other_and_stop_when_they_agree(gateway, mind):
    def argue(asked):
        return form(argument="So.", answer=asked["said"]["sceptic"]["answer"] if asked["said"] else asked["you"])

    mind({"debate.argue": argue, "Write up the outcome": lambda asked: f"It is {asked['debate']['answer']}."})
    assert gateway.output("debate", "Who?") == "sceptic\n\nSo.\n\nAgreement: 1.0"
    assert mind.calls == {"debate.argue": 6}
    assert gateway.output("consensus", "Who?") == "It is sceptic.\n\nAgreement: 1.0. Rounds: 2."
    assert mind.calls == {"debate.argue": 12, "Write up the outcome": 1}


def test_a_captain_chooses_who_posts_and_closes_the_forum(gateway, mind):
    def steer(asked):
        order = [["advocate"], ["stranger", "expert"], [None]][len(asked["thread"])]
        return [form(speaker=speaker, question="Why?") for speaker in order]

    mind(
        {
            "forum.steer": steer,
            "forum.post": lambda asked: f"{asked['you']} read {len(asked['thread'])}",
            "forum.close": lambda asked: ", ".join(entry["post"] for entry in asked["thread"]),
        }
    )
    assert gateway.output("forum", "Trams?") == "advocate read 0, expert read 1"
    assert "must be one of expert, practitioner, advocate" in mind.of("forum.steer")[2].results[0]
    assert mind.calls == {"forum.steer": 4, "forum.post": 2, "forum.close": 1}


@pytest.mark.parametrize(
    ("flow", "views"),
    [
        ("personas", {"optimist": "optimist", "sceptic": "sceptic", "pragmatist": "pragmatist"}),
        ("own_personas", {"pirate": "pirate", "judge": "nun"}),
    ],
)
def test_personas_answer_apart_and_a_judge_sees_them_all(gateway, mind, flow, views):
    mind({"personas.view": lambda asked: re.search(r"You are an? (\w+)\.", asked.system)[1], "personas.judge": "Go."})
    assert gateway.output(flow, "Move?") == "Go."
    assert [asked.brief for asked in mind.of("personas.view")] == [{"question": "Move?"}] * len(views)
    assert [asked["views"] for asked in mind.of("personas.judge")] == [views]


def test_each_layer_of_a_mixture_reads_every_model_of_the_one_before(gateway, mind):
    mind(
        {
            "mixture.propose": lambda asked: f"{asked.model}({','.join(asked['answers'])})",
            "mixture.merge": lambda asked: " ".join(asked["answers"]),
        }
    )
    assert gateway.output("two_models", "Go.") == "one(one(),two()) two(one(),two())"
    assert mind.calls == {"mixture.propose": 4, "mixture.merge": 1}
    assert gateway.output("mixture", "Go.").count("scripted") == 12
    assert mind.calls == {"mixture.propose": 10, "mixture.merge": 2}


def test_the_student_is_prompted_by_the_teacher(gateway, mind):
    mind(
        {
            "teacher.teach": "Count on your fingers.",
            "teacher.grade": form(better_prompt="Carry the one."),
            "teacher.answer": lambda asked: "12" if "Carry the one." in asked.system else "2",
        }
    )
    assert gateway.output("teacher", "7 + 5") == "12"
    assert "Count on your fingers." in mind.of("teacher.answer")[0].system
    assert mind.calls == {"teacher.teach": 1, "teacher.answer": 2, "teacher.grade": 1}


def test_a_task_is_handed_only_to_those_on_the_list(gateway, mind):
    tries = [form(to="legal", message="Yours."), form(to="sales", message="Wants a quote.")]
    mind({"handoff.turn": lambda asked: form(message=asked["notes"][0]["note"]) if asked["notes"] else tries})
    stream = gateway.ask("A quote?", agent="desk")
    assert stream.last["output"] == "Wants a quote."
    assert [event["step"] for event in stream.of("agent_started")] == ["desk/turn-1-front", "desk/turn-2-sales"]
    assert "you may hand over to sales" in mind.of("handoff.turn")[1].results[0]
    assert mind.calls == {"handoff.turn": 3}


@pytest.mark.parametrize(("flow", "hops"), [("circle", 3), ("handoff", 1)])
def test_handing_over_comes_to_an_end(gateway, mind, flow, hops):
    mind(
        {"handoff.turn": lambda asked: form(to=next(iter(asked["colleagues"]), None), message=str(len(asked["notes"])))}
    )
    assert (gateway.output(flow, "Go."), len(mind.asked)) == (str(hops), hops + 1)


def tree_of(scores, solution=None):
    """A line of thought is a word of a's and b's."""

    def rate(asked):
        word = "".join(asked["steps"])
        return form(score=scores.get(word, 0), solved=word == solution, reflection=f"of {word}")

    return {
        "tree.propose": form(thoughts=["a", "b"]),
        "tree.rate": rate,
        "tree.conclude": lambda asked: "".join(asked["steps"]),
    }


def expanded(mind):
    return ["".join(asked["steps"]) for asked in mind.of("tree.propose")]


def test_depth_first_search_backtracks_where_a_beam_is_lost(gateway, mind):
    tree = tree_of({"a": 0.9, "b": 0.5, "aa": 0.8, "bb": 0.6, "bba": 1}, "bba")
    mind(tree)
    assert (gateway.output("depth", "Go."), expanded(mind)) == ("bba", ["", "a", "aa", "b", "bb"])
    assert mind.calls == {"tree.propose": 5, "tree.rate": 10, "tree.conclude": 1}
    mind(tree)
    assert gateway.output("breadth", "Go.") == "bba"
    assert [len(word) for word in expanded(mind)] == [0, 1, 1, 2, 2]
    mind(tree)
    assert gateway.output("beam", "Go.").startswith("a\n\n[The search found no solution.")
    assert (expanded(mind), len(mind.asked)) == (["", "a", "aa"], 10)
    mind(tree)
    assert (gateway.output("tree_of_thoughts", "Go."), len(mind.asked)) == ("bba", 16)


def test_a_search_solves_a_game_of_24_with_a_judge_that_cannot_see_ahead(gateway, mind):
    def left(asked):
        return [*map(Fraction, [asked["problem"], *asked["steps"]][-1].rpartition(":")[2].split())]

    def propose(asked):
        numbers, moves = left(asked), {}
        for i, j in permutations(range(len(numbers)), 2):
            for sign, work in {"+": add, "-": sub, "*": mul, "/": truediv}.items():
                if numbers[j] and (made := work(numbers[i], numbers[j])) > 0 and made.denominator == 1:
                    rest = sorted([made, *(n for at, n in enumerate(numbers) if at not in (i, j))])
                    moves.setdefault(" ".join(map(str, rest)), f"{numbers[i]}{sign}{numbers[j]}={made}")
        return form(thoughts=[f"{move}: {rest}" for rest, move in moves.items()])

    def rate(asked):
        numbers = left(asked)
        return form(
            score=1 / (1 + int(max(numbers)) / 50) if numbers[1:] else int(numbers == [24]), solved=numbers == [24]
        )

    mind({"tree.propose": propose, "tree.rate": rate, "tree.conclude": lambda asked: "\n".join(asked["steps"])})
    steps = gateway.output("game", "Make 24: 4 9 10 13").splitlines()
    assert [step.partition(":")[0] for step in steps] == ["13-10=3", "9-3=6", "4*6=24"]
    assert mind.calls["tree.propose"] > 3


def test_lats_tries_the_less_visited_line_as_ucb1_says(gateway, mind):
    tree = tree_of({"a": 0.8, "b": 0.5, "aa": 0.8, "ab": 0.7, "ba": 0.1, "bb": 0.1, "aaa": 0.9}, "aaa")
    mind(tree)
    # Third choice: a has 0.77 + sqrt(2 ln 4 / 3) = 1.73, and b has 0.5 + sqrt(2 ln 4 / 1) = 2.17.
    assert (gateway.output("ucb", "Go."), expanded(mind)) == ("aaa", ["", "a", "b", "aa"])
    assert mind.of("tree.propose")[-1]["lessons"][:2] == ["of ba", "of bb"]
    assert mind.calls == {"tree.propose": 4, "tree.rate": 8, "tree.conclude": 1}
    mind(tree)
    assert (gateway.output("greedy", "Go."), expanded(mind)) == ("aaa", ["", "a", "aa"])
    mind(tree)
    assert (gateway.output("lats", "Go."), len(mind.asked)) == ("aaa", 13)


def test_a_compiled_dag_runs_its_calls_with_no_model_between(gateway, mind, line):
    calls = [
        {"id": "last", "tool": "t_write", "arguments": {"line": "${one} and ${two} $${two}"}},
        {"id": "one", "tool": "t_allowed", "arguments": {"line": line}},
        {"id": "two", "tool": "t_read"},
        {"id": "bad", "tool": "t_fail"},
        {"id": "blocked", "tool": "t_allowed", "arguments": {"line": f"never {line}"}, "after": ["bad"]},
    ]
    cycle = [{"id": "a", "tool": "t_read", "arguments": {"x": "${a}"}}]
    mind(
        {
            "compiler.compile": [
                form(calls=[{"id": "a", "tool": "t_forbidden"}]),
                form(calls=cycle),
                form(calls=calls),
            ],
            "compiler.join": lambda asked: form(answer=asked["calls"][0]["output"]),
        }
    )
    stream = gateway.send("Go.", agent="tool_dag").approving(gateway)
    assert stream.last["output"] == f"did did {line} and did read ${{two}}"
    assert [gateway.effects(text) for text in (line, f"did {line} and did read ${{two}}", f"never {line}")] == [1, 1, 0]
    refusals = mind.of("compiler.compile")[-1].results
    assert ("no tool 't_forbidden'" in refusals[0], "a cycle: a -> a" in refusals[1]) == (True, True)
    assert mind.calls == {"compiler.compile": 3, "compiler.join": 1}


def test_a_swarm_is_capped_and_splits_again_what_is_unmet(gateway, mind):
    def reduce(asked):
        done = [result["output"] for result in asked["results"] if "output" in result]
        unmet = ["z"] * any("error" in result for result in asked["results"])
        return form(answer=asked.brief.get("answer_so_far", "") + "".join(done), unmet=unmet)

    first = [form(parts=list("abcd")), form(parts=["x", "y", "broken"])]
    mind(
        {
            "swarm.split": lambda asked: form(parts=asked["unmet"]) if "unmet" in asked.brief else first,
            "swarm.work": lambda asked: say("", fail=[401] * 9) if asked["part"] == "broken" else asked["part"].upper(),
            "swarm.reduce": reduce,
        }
    )
    assert gateway.output("small_swarm", "Go.") == "XYZ"
    assert "only 3 workers" in mind.of("swarm.split")[1].results[0]
    assert mind.calls == {"swarm.split": 3, "swarm.work": 4, "swarm.reduce": 2}


def test_a_swarms_workers_have_tools_and_what_stays_unmet_is_said(gateway, mind, line):
    mind(
        {
            "swarm.split": form(parts=["only"]),
            "swarm.work": [call(("t_allowed", {"line": line})), "Done."],
            "swarm.reduce": form(answer="Half.", unmet=["the rest"]),
        }
    )
    assert (gateway.output("swarm", "Go."), gateway.effects(line)) == ("Half.\n\n[Still unmet: the rest]", 2)
    assert len(mind.asked) == 8
