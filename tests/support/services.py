"""Real PostgreSQL and Temporal servers on loopback, and the variables with which a gateway uses them."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import psycopg
from temporalio.client import Client

from tests.support.gateway import clean_environment, eventually, free_port, listening, unique


def postgres_home():
    """Of an installation that has pgvector."""
    homes = (Path(folder).parent for folder in os.get_exec_path())
    return next((home for home in homes if any(home.glob("share/**/extension/vector.control"))), None)


class Postgres:
    def __init__(self, folder, durable=False):
        self.folder, self.port, self._durable = folder, free_port(), durable
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"
        self._user = "nobody" if os.geteuid() == 0 else None
        shutil.chown(folder, self._user or os.geteuid())
        # A language's order, as most servers have, in which `~` comes before the letters.
        self._run(
            "initdb", "--username=test", "--no-sync", "--encoding=UTF8", "--locale-provider=icu", "--icu-locale=en"
        )

    def _run(self, name, *arguments):
        line = [postgres_home() / "bin" / name, "-D", self.folder, *arguments]
        subprocess.run(line, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -N 300{'' if self._durable else ' -F'}"
        self._run("pg_ctl", "start", "-l", "log", "-o", options)
        return self

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def new_database(self):
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{unique()}')}")
        return f"{self.url.rpartition('/')[0]}/{name}"

    def variables(self):
        return {"NARTHEX_DATABASE_URL": self.new_database()}


class Temporal:
    """It keeps nothing, so a restart is the worst outage that it can have."""

    def __init__(self, postgres):
        self.postgres, self.port = postgres, free_port()

    def start(self):
        command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        env = clean_environment() | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        eventually(lambda: listening(self.port), 60)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def histories(self):
        """All that it holds of every workflow, as text."""

        async def read():
            client = await Client.connect(f"127.0.0.1:{self.port}")
            return [str(event) async for history in client.list_workflows().map_histories() for event in history.events]

        return "".join(asyncio.run(read()))

    def variables(self):
        """Of a new cluster."""
        ours = {"NARTHEX_TEMPORAL_ADDRESS": f"127.0.0.1:{self.port}", "NARTHEX_SECRET_KEY": "0123456789abcdef" * 2}
        return self.postgres.variables() | ours
