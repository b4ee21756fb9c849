"""mcp-server-sqlite. It marks no tool as read-only, and replies with Python literals."""

import contextlib
import sqlite3

from benchmarks.field import sql_flows
from benchmarks.field.flows import BaseWorld, python_program

flows = sql_flows.flows
TOOLS = {"SELECT": "read_query", "CREATE": "create_table"}


class World(BaseWorld):
    package, back_end, installs = "mcp-server-sqlite", "SQLite", ("sqlite",)
    error_pattern = "Error|Database error"

    def __init__(self, site, service):
        super().__init__(site, service)
        path = site.work / "books.db"
        self.command = [python_program("sqlite", "mcp-server-sqlite"), "--db-path", path]
        self._database = self.cleanup.enter_context(contextlib.closing(sqlite3.connect(path, isolation_level=None)))
        self._database.executescript(sql_flows.SCHEMA)

    def run(self, statement):
        return "".join(str(row[0]) for row in self._database.execute(statement))

    def has_table(self, name):
        return bool(self.run(f"SELECT name FROM sqlite_master WHERE name = '{name}'"))

    def send(self, call, statement):
        call(TOOLS.get(statement.split()[0], "write_query"), query=statement)

    def describe(self, agent, table):
        agent("describe_table", table_name=table)
