"""What `narthex doctor` finds of PostgreSQL and Temporal, and of where knowledge would be kept. It changes nothing."""

import asyncio
from collections.abc import AsyncIterator
from datetime import timedelta

from app.catalog.specs import Config
from app.cli.findings import Finding
from app.core.settings import Settings
from app.knowledge.graph.graph import NO_SERVER

SECONDS = 5
ABOUT = """SELECT current_setting('server_version'), has_schema_privilege(current_schema(), 'CREATE'),
    (SELECT coalesce(installed_version, default_version) FROM pg_available_extensions WHERE name = 'vector')"""


async def examine_services(settings: Settings, config: Config) -> AsyncIterator[Finding]:
    documents = config.documents.placed(settings)
    config.graph.check(settings)
    try:
        if isinstance(url := settings.database, str):
            for finding in await asyncio.to_thread(_postgres, url, documents.url == url):
                yield finding
        if settings.temporal_address:
            yield await _temporal(settings)
    except ModuleNotFoundError as error:
        yield "FAIL", f"{error.name} is not installed. Install narthex[cluster]."
    if settings.temporal_address and not (settings.token and settings.secret_key):
        yield "FAIL", "cluster: set the same NARTHEX_TOKEN and NARTHEX_SECRET_KEY on every replica."
    if settings.temporal_address and not config.graph.url:
        yield "note", f"graph: there is none. {NO_SERVER}"


def _postgres(url: str, has_vectors: bool) -> list[Finding]:
    import psycopg  # here, as it is an extra

    from app.db.postgres.connections import parameters

    try:
        with psycopg.connect(**parameters(url)) as connection:
            ((version, may_create, vector),) = connection.execute(ABOUT)
    except psycopg.ProgrammingError:  # its message may repeat the password
        return [("FAIL", "PostgreSQL: write NARTHEX_DATABASE_URL as postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")]
    except psycopg.Error as error:
        return [("FAIL", f"PostgreSQL: {str(error).splitlines()[0]}. Check NARTHEX_DATABASE_URL.")]
    found = [("ok", f"PostgreSQL {version}") if may_create else ("FAIL", "PostgreSQL: this user can't create tables.")]
    if has_vectors and vector and [*map(int, vector.split(".")[:2])] >= [0, 8]:
        found.append(("ok", f"pgvector {vector}"))
    elif has_vectors:
        found.append(("FAIL", "pgvector: the server needs 0.8 or later, or documents are found only by their words."))
    return found


async def _temporal(settings: Settings) -> Finding:
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest  # here, as it is an extra
    from temporalio.service import RPCError

    from app.runtime.cluster.temporal import Temporal

    name = f"Temporal at {settings.temporal_address}, namespace {settings.temporal_namespace}"
    try:
        async with asyncio.timeout(2 * SECONDS):
            client = await Temporal(settings, "").connect()
            asked = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(asked, timeout=timedelta(seconds=SECONDS))
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        cause = str(error)[:200] or "no answer"
        return "FAIL", f"{name}: {cause}. Check NARTHEX_TEMPORAL_ADDRESS and NARTHEX_TEMPORAL_NAMESPACE."
    return "ok", name
