"""Draws a flow, or what a run has done, as a Mermaid flowchart."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count, pairwise

from app.core.run import Step
from app.flow.flow import Flow, label_of, labelled
from app.flow.leaves import Named
from app.flow.outline import StepView

MOST = 200  # Mermaid draws no more than 500 arrows or 50,000 characters
LEAVES = ("ask", "tool", "pick", "fill", "join")
MARKUP = re.compile(r"[^\w .,?!():'-]|(?<!\w)_|:(?! )")
STYLES = {"completed": "#2a7", "failed": "#d33", "cancelled": "#999", "waiting": "#e90", "running": "#38d"}


class Chart:
    def __init__(self) -> None:
        self._lines, self._ids, self._arrows = ["flowchart TD"], count(), 0
        self.nodes = 0

    def node(self, text: str, shape: str = "[%s]", style: str | None = None) -> str:
        self.nodes += 1
        self.write(f"{(id := f'n{next(self._ids)}')}{shape % _quoted(text)}")
        return self._styled(id, style)

    @contextmanager
    def box(self, text: str, style: str | None = None) -> Iterator[str]:
        self.write(f"subgraph {(id := f'n{next(self._ids)}')}[{_quoted(text)}]")
        yield id
        self.write("end")
        self._styled(id, style)

    def _styled(self, id: str, style: str | None) -> str:
        if style:
            self.write(f"class {id} {style}")
        return id

    def link(self, sources: Iterable[str], target: str, text: str = "") -> None:
        for source in sources:
            if (arrows := self._arrows + 1) < 2 * MOST:
                self._arrows = arrows
                self.write(f"{source} -->{f'|{_quoted(text)}|' * bool(text)} {target}")

    def write(self, line: str) -> None:
        self._lines.append(f"  {line}")

    def __str__(self) -> str:
        return "\n".join([*self._lines, ""])


def _quoted(text: str) -> str:
    shown = MARKUP.sub(lambda mark: f"#{ord(mark[0])};", " ".join(text.split())[:80] or "-")
    return f'"{shown}"'


def draw_flow(name: str, step: Step, flow_named: Callable[[str], Step | None]) -> str:
    chart = Chart()

    def draw(step: Step, title: str | None = None) -> str:
        if isinstance(step, Named) and (found := flow_named(step.label)):
            return draw(found, title or label_of(step))
        label = title or label_of(step)
        if not isinstance(step, Flow) or step.operator.name in LEAVES or chart.nodes >= MOST:
            return chart.node(label if label == label_of(step) else f"{label}: {label_of(step)}")
        kind = step.operator.name
        if kind == "gate" and not step.written["otherwise"]:
            return chart.node(step.first, "{{%s}}")
        with chart.box(label if label.startswith(kind) else f"{label} ({kind})") as box:
            fill(step, kind)
        return box

    def fill(flow: Flow, kind: str) -> None:
        written = flow.written
        if kind == "chain":
            ids = [draw(step) for step in flow.first]
            for source, target in pairwise(ids):
                chart.link([source], target)
        elif kind in ("graph", "parallel", "add"):
            named = {name: draw(step, name) for name, step in labelled(flow.first).items()}
            for name, earlier in written.get("after", {}).items():
                chart.link((named[other] for other in earlier), named[name])
        elif kind in ("branch", "gate", "step"):
            first = chart.node(flow.first, "{{%s}}") if kind == "gate" else draw(flow.first)
            for at, step in flow.parts():
                if at[0] != kind:
                    chart.link([first], draw(step), str(at[-1] if at[0] == "cases" else at[0]))
        elif kind == "loop":
            body, test = draw(flow.first), draw(written["until"])
            chart.link([body], test)
            chart.link([test], body, f"up to {written['rounds']} rounds")
            if written["otherwise"]:
                chart.link([test], draw(written["otherwise"]), "otherwise")
        else:
            for at, step in flow.parts():
                draw(step, at[-1] if isinstance(at[-1], str) and at[-1] != kind else None)

    draw(step, name)
    return str(chart)


def draw_run(steps: Mapping[str, StepView]) -> str:
    chart, children = Chart(), defaultdict[str | None, list[StepView]](list)
    for step in steps.values():
        if step.status != "pending":
            children[step.parent].append(step)

    def draw(step: StepView) -> str:
        label, ids, below = step.step.rpartition("/")[2], dict[str, str](), children[step.step]
        if not below or chart.nodes >= MOST:
            return chart.node(label, style=step.status)
        with chart.box(label, step.status) as box:
            for position, child in enumerate(below):
                if chart.nodes >= MOST:
                    chart.node(f"and {len(below) - position} more")
                    break
                ids[child.step] = draw(child)
                chart.link((ids[earlier] for earlier in child.after if earlier in ids), ids[child.step])
        return box

    draw(children[None][0])
    for style, colour in STYLES.items():
        chart.write(f"classDef {style} stroke:{colour},stroke-width:2px")
    return str(chart)
