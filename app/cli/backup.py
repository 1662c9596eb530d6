"""narthex backup"""

import os
import sys
import time
from pathlib import Path
from tempfile import NamedTemporaryFile

from app.cli.gateway import with_a_gateway
from app.core.errors import ConfigError


def run(file: Path | None) -> int:
    if not file or file.is_dir():
        file = Path(file or ".", time.strftime("narthex-%Y%m%d-%H%M%S.tar.gz"))
    try:
        # Under another name until it is whole, so that a failure doesn't cost the backup before.
        with NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as draft:
            try:
                with_a_gateway(lambda gateway: gateway.download("api/backup", draft), existing=True)
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).replace(file)
            finally:
                Path(draft.name).unlink(missing_ok=True)
    except OSError as error:
        raise ConfigError(f"Can't write {file}: {error.strerror}.") from None
    print(file)
    print("It holds every chat, and any secret that the data folder has. Keep it as safe.", file=sys.stderr)
    return 0
