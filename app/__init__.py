"""Narthex, a self-hosted agent gateway."""

import os
import sys

# These libraries read their switches at import, and would otherwise call home.
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("FASTMCP_CHECK_FOR_UPDATES", "off")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("LANCEDB_LOG", "error")  # it warns of each partition that it splits
# The A2A SDK's own spans are deprecated, and cost time on every call.
os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
# Wherever rich is installed httpx imports its own command line, which takes 8 MB. This tells it that it can't.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
