"""narthex index"""

import sys
from pathlib import Path

from app.cli.gateway import Gateway, with_a_gateway
from app.cli.text import printable
from app.core.errors import ConfigError


def run(paths: list[Path], name: str | None) -> int:
    if name and paths[1:]:
        raise ConfigError("--name is for one folder.")

    async def index(gateway: Gateway) -> int:
        for path in paths:
            report = await gateway.request(
                "POST", "api/code/repositories", json={"path": str(path.absolute()), "name": name}
            )
            for file, cause in report["skipped"].items():
                print(printable(f"{file} is skipped, as {cause}."), file=sys.stderr)
            print(printable("{name}: {files} files and {symbols} symbols. Parsed: {parsed}.".format(**report)))
        return 0

    return with_a_gateway(index)
