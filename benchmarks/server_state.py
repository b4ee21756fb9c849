"""Two agents count up one record of a server that knows nothing of the guard."""

import argparse
import asyncio
import os
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.tables import table
from stateguard.testing import ScriptedServer

METHOD = """
Each agent is an official `mcp` client with a server process of its own, and the two servers share their records. It
reads the counter, writes it back plus one, and starts over if refused, until {times} writes have gone through. The two
proxies share the default SQLite store, and there is no rules file."""


async def count_up(client, times):
    """The number of refusals that it met."""
    done = 0
    for attempt in range(1, 100 * times):
        value = (await client.call_tool("read_record", {"id": "n"})).structured_content["value"]
        done += not (await client.call_tool("write_record", {"id": "n", "value": value + 1})).is_error
        if done == times:
            return attempt - done
    raise RuntimeError("an agent was refused over and over")


async def race(folder, proxy, times):
    server = ScriptedServer(folder, records={"n": 0})
    program, *arguments = [*proxy, *server.command]
    launch = StdioServerParameters(command=program, args=arguments, env=dict(os.environ), cwd=folder)
    async with Client(launch) as one, Client(launch) as other:
        refusals = await asyncio.gather(count_up(one, times), count_up(other, times))
    return server.records["n"], sum(refusals)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 increments each, not 200")
    times, rows = 20 if parser.parse_args().quick else 200, []
    for label in ("No guard", "Two proxies"):
        print(f"server state: {label}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            guarded = label != "No guard"
            proxy = [sys.executable, "-m", "stateguard", "proxy", "--home", folder, "--name", "records", "--"] * guarded
            total, refusals = asyncio.run(race(Path(folder), proxy, times))
        met = "yes" if total == 2 * times else "no"
        rows.append([label, total, 2 * times - total, refusals, *([2 * times, met] if guarded else ["", ""])])
    print("## Lost updates behind an MCP server\n")
    print(table(["Set-up", "Final count", "Updates lost", "Refusals", "Target", "Met"], rows, numbers_from=1))
    print(METHOD.format(times=times))


if __name__ == "__main__":
    main()
