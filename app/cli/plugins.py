"""narthex plugins"""

import logging

from app.catalog.library import Library
from app.cli.environment import prepare


def run() -> int:
    settings, redact = prepare(logging.CRITICAL)
    findings = Library(settings, redact, serving=False).plugins_found()
    for name, source, state, detail in findings:
        print(redact(f"{state:7}{name} ({source}): {detail}"))
    if not findings:
        print("No plugin is installed.")
    return int(any(finding.state == "failed" for finding in findings))
