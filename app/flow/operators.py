"""The operators that decide what runs when."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from app.core.encoding import Json, as_text
from app.core.errors import Denied, StepFailed, nearest
from app.core.events import PlannedTask
from app.core.questions import Question
from app.core.roles import Role, cast
from app.core.run import Run
from app.core.spec import Texts
from app.core.tasks import together
from app.flow.attempts import first_to_succeed
from app.flow.dispatch import check_order, dispatch
from app.flow.flow import Count, Part, PartList, PartMap, Parts, checked_by, label_of, labelled, operator
from app.flow.schemas import ANY, object_of

INPUT = "input"
GATE = "narthex_gate"
# YAML reads these keys as true and false.
AS_YAML = {"yes": "true", "on": "true", "no": "false", "off": "false"}


@operator
async def chain(run: Run, input: Any, steps: PartList) -> Any:
    """Each step gets the output of the one before."""
    for position, (name, step) in enumerate(labelled(steps).items(), start=1):
        input = await run.call(name, step, input, answers=position == len(steps))
    return input


@operator
async def parallel(run: Run, input: Any, steps: Parts, at_once: Count | None = None) -> Any:
    """All get the input. Their outputs come as the steps did, in a list or by name."""
    named = labelled(steps)
    outputs = await together((run.call(name, step, input) for name, step in named.items()), at_once or len(named))
    return dict(zip(named, outputs, strict=True)) if isinstance(steps, dict) else outputs


@operator
async def each(run: Run, items: Any, step: Part, at_once: Count = 8) -> list[Any]:
    if not isinstance(items, list):
        raise StepFailed(f"'{run.path}' takes a list, and was given {as_text(items)[:100]}")
    label = label_of(step)
    return await together((run.call(f"{label}-{n}", step, item) for n, item in enumerate(items, start=1)), at_once)


def _case(value: Any) -> str:
    return AS_YAML.get(text := as_text(value).strip().casefold(), text)


Cases = Annotated[dict[Annotated[str, BeforeValidator(as_text)], Part], Field(min_length=1)]


@operator
async def branch(run: Run, input: Any, by: Part, cases: Cases, otherwise: Part | None = None) -> Any:
    """One step names a case, whose step then gets the same input."""
    names: Any = (*cases, *(["otherwise"] if otherwise else []))
    role = Role("Say which of the cases fits the message best. Don't answer the message itself.", Literal[names])
    named = await run.call("choice", cast(by, role), input)
    if not (step := {_case(case): step for case, step in cases.items()}.get(_case(named), otherwise)):
        raise StepFailed(f"'{run.path}' has no case for {as_text(named)[:100]}. It has: {', '.join(cases)}.")
    return await run.call(f"then-{label_of(step)}", step, input, answers=True)


@operator
async def loop(run: Run, input: Any, step: Part, until: Part, rounds: Count = 3, otherwise: Part | None = None) -> Any:
    """The step gets its own output, until that passes. One that never does goes to `otherwise`, or is a failure."""
    test = cast(until, Role("Say whether the work that you are given is finished, and needs no further round.", bool))
    for round in range(1, rounds + 1):
        input = await run.call(f"{label_of(step)}-{round}", step, input)
        if _case(await run.call(f"until.{round}", test, input)) == "true":
            return input
    if not otherwise:
        raise StepFailed(f"'{run.path}' did not pass its test in {rounds} rounds. Raise `rounds`, or set `otherwise`.")
    return await run.call("otherwise", otherwise, input, answers=True)


def _check_graph(steps: Json, after: Json, files: Json, **_: Any) -> None:
    if INPUT in steps:
        raise ValueError(f"no step can be called '{INPUT}', which is the name of the graph's own input")
    for unknown in sorted((after | files).keys() - steps.keys()):
        raise ValueError(f"there is no step '{unknown}'. {nearest(unknown, steps)}")
    check_order({name: after.get(name, ()) for name in steps})


def ends_of(names: Collection[str], after: Json) -> list[str]:
    followed = {name for earlier in after.values() for name in earlier}
    return [name for name in names if name not in followed]


@checked_by(_check_graph)
async def graph(
    run: Run,
    input: Any,
    steps: PartMap,
    after: dict[str, Texts] = {},  # noqa: B006  # pydantic copies defaults
    files: dict[str, Texts] = {},  # noqa: B006
    at_once: Count = 16,
) -> Any:
    """A step that comes after others gets their outputs by name, and the input. The last steps give the output."""
    ends = ends_of(steps, after)

    async def work(name: str, results: Json) -> Any:
        given = {INPUT: input} | {other: results[other] for other in after[name]} if after.get(name) else input
        return await run.call(name, steps[name], given, answers=ends == [name])

    tasks = [PlannedTask(name, name, after.get(name, ()), files.get(name, ())) for name in steps]
    results = await dispatch(run, tasks, work, at_once)
    return {name: results[name] for name in ends} if ends[1:] else results[ends[0]]


@operator
async def gate(run: Run, input: Any, message: str, otherwise: Part | None = None) -> Any:
    """A person lets the input through, or edits it, or denies it."""
    schema = object_of({"value": {"type": "string"} if isinstance(input, str) else ANY})
    question = Question(kind="tool", tool=GATE, arguments={"value": input}, message=message, schema=schema)
    if (decision := await run.ask("gate", question)).approved:
        return (decision.arguments or question.arguments)["value"]
    if not otherwise:
        raise Denied(f"Not approved: {message} {decision.feedback or ''}".strip())
    return await run.call("otherwise", otherwise, {INPUT: input, "feedback": decision.feedback}, answers=True)


@operator
async def step(
    run: Run, input: Any, step: Part, seconds: PositiveFloat | None = None, fallbacks: PartList | None = None
) -> Any:
    """One step, with a time limit or with others to take over if it fails."""
    if fallbacks:
        return await first_to_succeed(run, labelled([step, *fallbacks]), input, seconds)
    return await (run.call(label_of(step), step, input, answers=True, seconds=seconds) if seconds else step(run, input))
