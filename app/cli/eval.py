"""narthex eval"""

import json
from pathlib import Path

from pydantic import TypeAdapter

from app.cli.evals.scoring import Faults, read_dataset, regressions, score
from app.cli.gateway import with_a_gateway
from app.cli.text import printable
from app.core.errors import ConfigError


def run(dataset: Path, agent: str, baseline: Path | None, save: Path | None) -> int:
    cases = read_dataset(dataset)
    try:
        before = TypeAdapter(Faults).validate_json(baseline.read_bytes()) if baseline else {}
    except (OSError, ValueError):
        raise ConfigError(f"{baseline} is not a file that --save wrote.") from None
    if save and (save.is_dir() or not save.parent.is_dir()):
        raise ConfigError(f"--save: {save} is not a file in a folder that exists.")
    faults = with_a_gateway(lambda gateway: score(gateway, cases, agent))
    if save:
        save.write_text(json.dumps(faults, indent=2, sort_keys=True))
    if (worse := regressions(before, faults)) and baseline:
        print(printable(f"Regressions: {', '.join(worse)}."))
    return int(bool(worse))
