"""Each pipeline with its shipped prompts, on real files, in the real sandbox."""

import csv
import json
import random

import pytest

from app.programs.etl import audit_table, load_table
from app.programs.tables import describe_table
from tests.conftest import drive, program, require
from tests.support.gateway import unique
from tests.support.mind import form
from tests.support.model import call

FAQ = """\ufeff# FAQ\r
\r
## How long does delivery take?\r
Three working days.\r
\r
**Can I change my password?**\r
Yes, under Settings.\r
\r
Q: Do you refund?\r
A: Within 30 days.\r
"""
ORDERS = "id,zip,customer,amount\n1,01234,Ann,10.5\n2,20095,=1+1,20\n3,01234,Ann,4.5\n4,99999,Cy,-3\n"
FAULTY = 'import os, subprocess\n\n\ndef run(name):\n    return subprocess.call("ls " + nmae, shell=True)\n'
FILES = {"faq.md": FAQ, "orders.csv": ORDERS, "src/tool.py": FAULTY}


@pytest.fixture(scope="module")
def gateway(launch_once):
    return launch_once({"workspace": "work"}, {}, files={f"work/{name}": text for name, text in FILES.items()})


@pytest.fixture(scope="module")
def sandboxed(gateway):
    program("bwrap")
    require(gateway.approve("narthex_run_command", {"command": "echo on"})["content"] == "on\n", "a working bubblewrap")
    return gateway


@pytest.fixture
def work(gateway):
    return gateway.folder / "work"


def carried_out(gateway, flow, query="Go."):
    stream = gateway.send(query, agent=flow).approving(gateway)
    assert stream.last["status"] == "completed", stream.last["error"]
    return stream.last["output"], [request["tool"] for request in stream.of("approval_required")]


@pytest.mark.parametrize(
    ("question", "entry"),
    [
        ("delivery time", "Three working days."),
        ("changing a password", "Yes, under Settings."),
        ("refunds", "A: Within 30 days."),
    ],
)
def test_a_customer_is_answered_from_the_faq(gateway, mind, question, entry):
    mind(
        {
            "Classify": form(category="other", urgency="normal", question=question),
            "Reply to": lambda asked: form(answered=True, reply=asked["faq"][0]["text"].splitlines()[-1]),
        }
    )
    assert (carried_out(gateway, "customer_service"), len(mind.asked)) == ((entry, []), 2)


def test_what_the_faq_lacks_becomes_a_ticket(gateway, mind, work):
    request = form(category="billing", urgency="urgent", question="Charged twice")
    mind({"Classify": request, "Reply to": lambda asked: form(answered=bool(asked["faq"]), reply="Sorry.")})
    output, asked = carried_out(gateway, "customer_service", "You charged me twice!\n# <b>Now</b>")
    ticket = (work / f"tickets/{output.removeprefix('Sorry.').split()[-1]}.md").read_text()
    assert (asked, "Urgency: urgent" in ticket, "\n    # <b>Now</b>" in ticket) == (["narthex_open_ticket"], True, True)


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        ("md", "# Tea\n\n## Brew\n\n- **Brew** <script>"),
        ("txt", "Tea\n===\n\nBrew\n----\n\n- Brew <script>\n\nPour"),
        ("html", "<h2>Brew</h2>\n<ul>\n<li><strong>Brew</strong> &lt;script&gt;</li>"),
    ],
)
def test_a_document_is_written_in_each_format(gateway, mind, work, ending, wanted):
    sections = [{"heading": heading, "brief": "Short."} for heading in ("Brew", "Pour")]
    mind(
        {
            "Outline the": form(path=f"documents/tea.{ending}", title="Tea", sections=sections),
            "this one section": lambda asked: f"## {asked['heading']}\n\n- **{asked['heading']}** <script>",
            "Join the": lambda asked: "\n\n".join(["# Tea", *asked["sections"]]),
        }
    )
    assert carried_out(gateway, "document")[0].startswith(f"Wrote documents/tea.{ending}")
    assert (wanted in (work / f"documents/tea.{ending}").read_text(), len(mind.asked)) == (True, 4)


def etl(
    path, sql="SELECT zip, customer, sum(amount) AS total FROM source GROUP BY ALL ORDER BY zip", source="orders.csv"
):
    design = {"rules": [{"rule": "No debts", "condition": "amount > 0"}], "sql": sql}
    return {
        "Name the file": form(source=source, path=path),
        "Write the rules": [call(("narthex_ask_trial", {"task": design | {"source": source}})), form(**design)],
    }


def test_etl_gates_bad_rows_loads_the_rest_and_keeps_a_record(sandboxed, mind, work):
    mind(etl("out/totals.csv"))
    output, asked = carried_out(sandboxed, "etl")
    assert output.startswith("Loaded 2 rows into out/totals.csv. Rows set aside: 1.")
    assert (asked, '"total":"15.0"' in mind.of("Write the rules")[1].results[0]) == (
        ["narthex_gate", "narthex_load_table"],
        True,
    )
    assert (work / "out/totals.csv").read_text() == "zip,customer,total\n01234,Ann,15.0\n20095,'=1+1,20.0\n"
    assert [row["id"] for row in csv.DictReader((work / "out/totals.csv.rejected.csv").open())] == ["4"]
    assert json.loads((work / "out/totals.csv.audit.jsonl").read_text())["result"] == 2


def test_etl_writes_nothing_if_the_gate_is_denied(sandboxed, mind, work):
    mind(etl("denied.parquet"))
    stream = sandboxed.send("Go.", agent="etl")
    sandboxed.decide(stream.until("approval_required"), "deny")
    assert (stream.finish().last["error"]["code"], list(work.glob("*denied*"))) == ("denied", [])


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        (etl("x.csv", "FROM read_text('faq.md')"), "disabled by configuration"),
        (etl("x.csv", "COPY source TO 'x.csv'"), "one SELECT"),
        (etl("orders.csv"), "must not be the source"),
        (etl("../x.csv"), "outside"),
        (etl("x.csv", source="absent.csv"), "not a file"),
    ],
)
def test_etl_reaches_only_its_own_files(sandboxed, mind, work, design, reason):
    mind(design)
    assert reason in sandboxed.send("Go.", agent="etl").approving(sandboxed).last["error"]["detail"]
    assert ((work / "x.csv").exists(), (work / "orders.csv").read_text()) == (False, ORDERS)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid;name\r\n1;A, B\r\n;\r\n2;C\r\n",
        'sep=,\nid,name\n1,"A, B"\n\n2,C',
        "id;name\n1;A, B\n2;C\n",
        "Our report\t\n\t\nid\tname\n1\tA, B\n2\tC\n",
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, text):
    (file := tmp_path / "a.csv").write_bytes(text.encode())
    assert describe_table(str(file))["first_rows"] == [{"id": "1", "name": "A, B"}, {"id": "2", "name": "C"}]
    file.write_text("id,name\n1,A\n2,B\n3,C,D\n")
    with pytest.raises(ValueError, match="line 4: it has 3 cells, and the header 2"):
        describe_table(str(file))


@pytest.mark.parametrize(
    ("name", "text", "loaded"),
    [
        ("a.csv", "name;amount\nA, Inc;1,5\nB, Ltd;2,5\n", 'name,amount\n"A, Inc","1,5"\n"B, Ltd","2,5"\n'),
        ("a.csv", "a,b,c\n89441000301234567891,12E3,1.10\n89441000301234567892,1,1.1\n", None),
        ("a.csv", ",price\n0,10\n1,20\n", "column0,price\n0,10\n1,20\n"),
        ("a.json", '[{"code": "01-02-03"}, {"code": null}]', "code\n01-02-03\n\n"),
    ],
)
def test_a_load_changes_no_value(tmp_path, name, text, loaded):
    (source := tmp_path / name).write_text(text)
    unique = {"rule": "Once", "condition": "count(*) OVER (PARTITION BY source) = 1"}
    load_table(out := str(tmp_path / "out.csv"), str(source), [unique], "FROM source")
    assert ((tmp_path / "out.csv").read_text(), audit_table(out)["rows"]) == (loaded or text, 2)


def test_a_model_is_trained_and_exported(sandboxed, mind, work):
    rng = random.Random(0)
    rows = [(rng.random(), rng.choice("ab")) for _ in range(60)]
    (work / "plants.csv").write_text(
        "size,soil,grows\n" + "".join(f"{x},{s},{x > 0.5 and s == 'a'}\n" for x, s in rows)
    )
    mind(
        {
            "Name the data": form(source="plants.csv", path="models/plants.joblib"),
            "Choose the column": form(target="grows", features=["size", "soil"], kind="classification"),
            "Report to": lambda asked: f"Held out: {asked['evaluate']['held_out_rows']}.",
        }
    )
    assert carried_out(sandboxed, "machine_learning")[0].startswith(
        "Held out: 12.\n\nThe model is in models/plants.joblib"
    )
    fitted = pytest.importorskip("joblib").load(work / "models/plants.joblib")
    assert list(fitted.predict([{"size": 0.9, "soil": "a"}, {"size": 0.1, "soil": "b"}])) == ["True", "False"]


def test_the_figures_of_a_financial_analysis_are_computed(sandboxed, mind, work):
    (work / "prices.csv").write_text("Date,Close\n2025-01-01,110\n2024-01-01,100\n2024-05-01,120\n2024-09-01,90\n")
    (work / "books.csv").write_text("Year,Sales,Profit\n2023,200,20\n2024,250,50\n")
    mind(
        {
            "Name the file": form(prices="prices.csv", statements="books.csv"),
            "a DATE": form(sql="SELECT Date AS date, Close AS price FROM source"),
            "one row for": form(sql="SELECT Year AS period, Sales AS revenue, Profit AS net_income FROM source"),
            "short report": lambda asked: asked.text,
        }
    )
    given = json.loads(carried_out(sandboxed, "financial_analysis")[0])
    assert given["prices"]["prices"].items() >= {"total_return": 0.1, "max_drawdown": -0.25}.items()
    assert given["statements"][1].items() >= {"period": 2024, "net_margin": 0.2, "revenue_growth": 0.25}.items()


def test_a_review_has_the_findings_of_a_real_linter_and_scanner(sandboxed, mind):
    mind(
        {
            "Name the file": form(path="src"),
            "faults of logic": [call(("narthex_read_file", {"path": "src/tool.py"})), lambda asked: asked.results[0]],
            "Write the review": lambda asked: "\n".join(
                [*asked["lint"]["findings"], *asked["scan"]["findings"], asked["logic"]]
            ),
        }
    )
    report, asked = carried_out(sandboxed, "code_review")
    assert asked == []
    for found in ("src/tool.py:5: F821", "src/tool.py:5: B602 HIGH", "def run(name)", "Python files: 1."):
        assert found in report


def writing(path, content):
    return [call(("narthex_write_file", {"path": path, "content": content})), "Written."]


def test_software_is_built_tested_and_debugged(sandboxed, mind, work):
    command = "python3 -B -c 'from adding import add; assert add(2, 3) == 5'"
    mind(
        {
            "Design the change": form(markdown="One function.", test_command=command),
            "plan.plan": form(
                goal="Add.", tasks=[{"id": "add", "task": "Write it.", "specialist": "python_programmer"}]
            ),
            "plan.task": writing("adding.py", "def add(a, b): return a - b"),
            "plan.verify": form(feedback="", score=0.9),
            "The `tests` fail": writing("adding.py", "def add(a, b): return a + b"),
        }
    )
    assert carried_out(sandboxed, "software")[0].endswith("The tests pass: true.")
    assert "AssertionError" in mind.of("The `tests` fail")[0]["tests"]["output"]


@pytest.fixture
def specified(sandboxed, mind):
    feature = f"f{unique()}"
    names = [f"{feature}_{n}" for n in (1, 2)]
    tasks = [
        {"id": n, "task": "Do it.", "files": [f"{n}.py"], "test_command": f"python3 -B test_{n}.py"} for n in names
    ]
    stops = [
        {
            "title": f"Stop {n}",
            "markdown": f"Text {n} <img src=x onerror=alert(1)>",
            "question": "So?",
            "answer": f"Answer {n}",
        }
        for n in (1, 2)
    ]

    def red(asked):
        return writing(f"test_{asked['id']}.py", f"import {asked['id']}" if asked["last_test_run"] else "")

    mind(
        {
            "project's constitution": "# Principles",
            "Specify the": form(folder=f"specs/{feature}", markdown="# Spec"),
            "Plan how to build": form(markdown="# Plan", test_command=" && ".join(t["test_command"] for t in tasks)),
            "tdd.tasks": form(tasks=tasks),
            "tdd.red": red,
            "tdd.green": lambda asked: writing(f"{asked['id']}.py", "pass"),
            "tdd.refactor": "Clean.",
            "by hand": [call(("narthex_run_command", {"command": f"python3 -B {names[0]}.py"})), "It works."],
            "find the evidence": lambda asked: form(unmet=[], markdown=f"Before: {asked['baseline']['passed']}"),
            "Write a walkthrough": lambda asked: asked["verification"]["markdown"],
            "following one example": form(title="How", stops=stops),
        }
    )
    assert carried_out(sandboxed, "spec_driven")[0].startswith("The tests pass: true. Unmet requirements: [].")
    return sandboxed.folder / "work/specs" / feature


def test_a_feature_goes_from_its_spec_through_red_and_green_to_a_walkthrough(specified, mind):
    assert sorted(path.stem for path in specified.iterdir()) == ["explanation", "plan", "spec", "tasks", "walkthrough"]
    assert (specified.parent / "constitution.md").read_text() == "# Principles\n"
    assert (specified / "walkthrough.md").read_text() == "Before: False\n"
    assert [mind.calls[f"tdd.{stage}"] for stage in ("red", "green", "refactor")] == [8, 4, 2]
    assert all("ModuleNotFoundError" in asked["last_test_run"]["output"] for asked in mind.of("tdd.green"))


def test_the_explanation_is_stepped_through_in_a_browser(node, sandboxed, specified):
    seen = drive(node, "explanation", sandboxed, page=(specified / "explanation.html").as_uri())
    assert [word in seen["first"] for word in ("Text 1 <img", "Text 2", "Answer 1")] == [True, False, False]
    assert ("Answer 2" in seen["second"], seen["faults"]) == (True, [])
