"""All that a user's own code imports: the operators, the patterns, plugins, and the gateway itself."""

from app.catalog.plugins import Plugin
from app.core.errors import NarthexError
from app.core.questions import Question
from app.core.run import Run, Step
from app.core.settings import Settings
from app.core.tasks import together
from app.embedded import Narthex
from app.flow.attempts import attempt
from app.flow.data import add, ask, fill, join, pick, tool
from app.flow.flow import Part, Parts, as_step, operator
from app.flow.leaves import read_only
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

__all__ = [
    "Narthex", "NarthexError", "Part", "Parts", "Plugin", "Question", "Run", "Settings", "Step", "add", "as_step",
    "ask", "attempt", "branch", "chain", "constitutional", "corrective", "debate", "each", "enrich", "fill", "forum",
    "gate", "graph", "handoff", "hyde", "increments", "join", "lats", "loop", "mixture", "operator", "orchestrate",
    "parallel", "personas", "pick", "rag", "rag_fusion", "read_only", "reflection", "search", "self_checking", "step",
    "swarm", "tdd", "teacher", "together", "tool", "tool_dag", "tree_of_thoughts", "upkeep", "wiki",
]  # fmt: skip
