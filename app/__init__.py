"""Narthex, a self-hosted agent gateway."""

import os

# These libraries read their switches at import, and would otherwise call home.
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("FASTMCP_CHECK_FOR_UPDATES", "off")
