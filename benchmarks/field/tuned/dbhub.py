"""DBHub on PostgreSQL. One tool both reads and writes."""

import contextlib
import subprocess
from pathlib import Path

from benchmarks.field import sql_flows
from benchmarks.field.backends.programs import free_port, running, scratch_folder
from benchmarks.field.flows import INSTALLED, BaseWorld, node_program

flows = sql_flows.flows
#: PostgreSQL will not run as root, which is what the benchmark is in its namespace.
AS_ANOTHER_USER = ["unshare", "--map-user=1000", "--map-group=1000"]


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def psql(url, statement):
    return output_of("psql", "--no-psqlrc", "--no-align", "--tuples-only", "--command", statement, url)


class World(BaseWorld):
    package, back_end, installs = "@bytebase/dbhub", "PostgreSQL", ("dbhub", "node")

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        programs, port = Path(output_of("pg_config", "--bindir")), free_port()
        url = f"postgres://bench@127.0.0.1:{port}/postgres?sslmode=disable"
        with scratch_folder() as folder:
            output_of(
                *AS_ANOTHER_USER, programs / "initdb", "--auth=trust", "--username=bench", "--no-sync", folder / "data"
            )
            command = [
                *AS_ANOTHER_USER,
                programs / "postgres",
                "-D",
                "data",
                "-h",
                "127.0.0.1",
                "-p",
                port,
                "-k",
                "",
                "-F",
            ]
            with running(folder, command, lambda: psql(url, "SELECT 1")):
                yield url

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = [
            INSTALLED / "node/bin/node",
            node_program("dbhub", "dbhub"),
            "--transport=stdio",
            f"--dsn={service}",
        ]
        self.run(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {sql_flows.SCHEMA}")

    def run(self, statement):
        return psql(self.service, statement)

    def stored(self):
        dump = output_of("pg_dump", self.service).splitlines()
        return {"dump": "\n".join(line for line in dump if not line.startswith("\\"))}  # those hold a random key

    def has_table(self, name):
        return bool(self.run(f"SELECT to_regclass('{name}')"))

    def send(self, call, statement):
        call("execute_sql", sql=statement)

    def describe(self, agent, table):
        agent("search_objects", object_type="table", pattern=table, detail_level="full")
