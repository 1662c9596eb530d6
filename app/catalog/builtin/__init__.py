"""What ships with the gateway. It comes in as a plugin, the first on the shelf."""

from pathlib import Path

from app.catalog.plugins import Plugin
from app.flow.data import add, ask, fill, join, pick, tool
from app.flow.operators import branch, chain, each, gate, graph, loop, parallel, step
from app.orchestration.orchestrator import orchestrate
from app.orchestration.patterns.compiler import tool_dag
from app.orchestration.patterns.constitution import constitutional
from app.orchestration.patterns.debate import debate
from app.orchestration.patterns.forum import forum
from app.orchestration.patterns.handoff import handoff
from app.orchestration.patterns.lats import lats
from app.orchestration.patterns.mixture import mixture
from app.orchestration.patterns.personas import personas
from app.orchestration.patterns.reflection import reflection
from app.orchestration.patterns.swarm import swarm
from app.orchestration.patterns.tdd import increments, tdd
from app.orchestration.patterns.teaching import teacher
from app.orchestration.patterns.tree_of_thoughts import tree_of_thoughts
from app.orchestration.retrieval.answering import rag, self_checking
from app.orchestration.retrieval.enrichment import enrich
from app.orchestration.retrieval.strategies import corrective, hyde, rag_fusion, search
from app.orchestration.retrieval.wiki import wiki
from app.orchestration.upkeep import upkeep
from app.tools.pipelines import pipeline_tools

FOLDER = Path(__file__).parent

BUILTIN = Plugin(
    files=sorted(FOLDER.glob("*/*.yaml")),
    operators=[
        *(chain, parallel, each, branch, loop, graph, gate, step, ask, tool, add, pick, fill, join),
        *(orchestrate, reflection, constitutional, debate, forum, personas, mixture, teacher, handoff),
        *(tree_of_thoughts, lats, tool_dag, swarm, increments, tdd),
        *(search, rag, hyde, rag_fusion, corrective, self_checking, enrich, wiki, upkeep),
    ],
    equip=pipeline_tools,
)
