"""narthex improve"""

from contextlib import suppress
from difflib import unified_diff
from functools import partial
from pathlib import Path
from shutil import copy2
from urllib.parse import quote

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString

from app.cli.evals.scoring import Cases, passes, read_dataset, regressions, score
from app.cli.gateway import Gateway, with_a_gateway
from app.cli.text import printable
from app.core.errors import ConfigError
from app.core.settings import Settings


def run(agent: str, dataset: Path) -> int:
    if (proposal := with_a_gateway(partial(_propose, agent, read_dataset(dataset)))) is None:
        return 0
    answer = ""
    with suppress(EOFError):
        answer = input("Write the new instructions to narthex.yaml? [y/N] ")
    if answer.strip().lower() not in ("y", "yes"):
        print("Nothing was changed.")
        return 0
    _write(Settings.load().config_dir / "narthex.yaml", agent, *proposal)
    print("Written. They apply from the next start, or POST /mcp/reload.")
    return 0


async def _propose(agent: str, cases: Cases, gateway: Gateway) -> tuple[str, str] | None:
    """The proposal does not see the dataset, which would then be no test of it."""
    bad = await gateway.request("GET", f"api/agents/{quote(agent, safe='')}/failures")
    if not bad["runs"]:
        print("There is nothing to learn from: no run has failed or been rated bad.")
        return None
    trial = await gateway.request("POST", "api/trials", json={"agent": "better_instructions", "input": bad})
    if trial["error"]:
        raise ConfigError(trial["error"]["detail"])
    old, new = bad["instructions"], trial["output"]["instructions"].strip()
    changes = unified_diff(old.splitlines(), new.splitlines(), "current", "proposed", n=1000, lineterm="")
    print(printable("\n".join([trial["output"]["critique"], "", *changes, "", "With the current instructions:"])))
    before = await score(gateway, cases, agent)
    print("\nWith the proposed instructions:")
    after = await score(gateway, cases, agent, new)
    worse = ", ".join(regressions(before, after)) or "none"
    print(printable(f"\nCases that pass: {passes(before)} now, and {passes(after)} as proposed. Regressions: {worse}."))
    return old, printable(new)


def _write(path: Path, agent: str, old: str, new: str) -> None:
    """The file keeps its comments, and the version before is kept beside it."""
    yaml, before = YAML(), path.read_text("utf-8-sig") if path.exists() else ""
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    config = yaml.load(before) or {}
    agents = config["agents"] = config.get("agents") or {}
    spec = agents[agent] = agents.get(agent) or {}
    if (spec.get("instructions") or "") != old:
        raise ConfigError(f"{path} does not have the instructions that were scored. Reload the gateway, and try again.")
    spec["instructions"] = LiteralScalarString(new) if "\n" in new else new
    (draft := path.with_name(f".{path.name}")).touch(path.stat().st_mode if before else 0o644)
    yaml.dump(config, draft)
    if before:
        copy2(path, path.with_name(f".{path.name}.before"))
    draft.replace(path.resolve())
