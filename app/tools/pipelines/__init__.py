"""The tools of the built-in pipelines. No agent has one unless it names it."""

from collections.abc import Iterator
from dataclasses import replace

from app.tools.tool import Tool
from app.tools.workshop import Workshop


def pipeline_tools(workshop: Workshop) -> Iterator[Tool]:
    if (files := workshop.files) and workshop.commands:
        from app.tools.pipelines import desk, documents, sandboxed  # here, as most gateways have no workspace

        for tool in (*desk.tools(files), *documents.tools(files), *sandboxed.tools(files, workshop.commands)):
            yield replace(tool, on_request=True)
