"""Put 100 concurrent clients through a listening proxy, and look for lost replies, growth and leaks. Linux only."""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

CLIENTS = 100
SERVER = [sys.executable, str(Path(__file__).with_name("http_load_server.py"))]
LEGACY, MODERN = "2025-11-25", "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
ROUNDS = 10
MOST_GROWTH = 0.05
PATIENCE = 120
HEADER = """\
| server | calls | lost / crossed / refused | memory | descriptors | processes | calls/s | CPU a call | target |
|---|---|---|---|---|---|---|---|---|"""


class Client:
    """One connection. Every client numbers its requests alike, so only the content can show whose reply is whose."""

    def __init__(self, number, port, tally):
        self.name, self.port, self.tally = f"client-{number}", port, tally
        self.modern = number % 2
        self.value = ""

    async def exchange(self, verb, message=None, **headers):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode() if message else b""
        headers |= self.headers | {"Content-Length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.writer.write(f"{verb} /mcp HTTP/1.1\r\n{lines}\r\n".encode() + body)
        async with asyncio.timeout(PATIENCE):
            head = (await self.reader.readuntil(b"\r\n\r\n")).decode()
            fields = dict(re.findall(r"(\S+): (.*)\r", head))
            return fields, json.loads(await self.reader.readexactly(int(fields["content-length"])) or "{}")

    async def call(self, request_id, tool, expected, **arguments):
        params, headers = {"name": tool, "arguments": arguments}, {}
        if self.modern:
            params["_meta"], headers = META, {"Mcp-Method": "tools/call", "Mcp-Name": tool}
        _, reply = await self.exchange("POST", {"id": request_id, "method": "tools/call", "params": params}, **headers)
        result = reply.get("result", {"isError": True})
        if result.get("isError"):
            print(reply, file=sys.stderr)
            self.tally["refused"] += 1
        else:
            self.tally[
                "right" if (reply["id"], result["content"][0]["text"]) == (request_id, expected) else "crossed"
            ] += 1

    async def work(self, calls):
        """One visit: connect, call, and leave as a client of its era does."""
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port)
        # A stdio server's records end with its session, so each visit is a conversation of its own.
        record = f"{self.name}-{os.urandom(4).hex()}"
        self.headers = {"Host": "localhost", "Content-Type": "application/json", "Stateguard-Scope": record}
        with contextlib.closing(self.writer), contextlib.suppress(OSError, EOFError):
            if not self.modern:
                hello = {"protocolVersion": LEGACY, "capabilities": {}}
                fields, _ = await self.exchange("POST", {"id": 0, "method": "initialize", "params": hello})
                self.headers["Mcp-Session-Id"] = fields["mcp-session-id"]
                await self.exchange("POST", {"method": "notifications/initialized"})
            self.headers["Mcp-Protocol-Version"] = MODERN if self.modern else LEGACY
            for request_id, tool in zip(range(calls), itertools.cycle(["write", "read", *["echo"] * 8]), strict=False):
                text = f"{self.name} {os.urandom(8).hex()}"
                if tool == "write":
                    self.value = text
                    await self.call(request_id, "write_record", text, id=record, value=text)
                elif tool == "read":
                    await self.call(request_id, "read_record", self.value, id=record)
                else:
                    await self.call(request_id, "echo", text, text=text)
            if not self.modern:
                await self.exchange("DELETE")


async def one_round(port, calls, tally):
    await asyncio.gather(*(Client(number, port, tally).work(calls // CLIENTS) for number in range(CLIENTS)))


def megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def descendants(pid):
    """The process ids whose parent is this one."""
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                found.add(stat.parent.name)
    return found


def at_rest(pid):
    """Descriptors and child processes, once idle connections and ended sessions have had time to go."""
    time.sleep(5)
    return len(os.listdir(f"/proc/{pid}/fd")), len(descendants(pid))


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def measure(title, target, calls, rounds):
    """One row of the table. The first round is the warm-up against which growth is measured."""
    tally, memory, seconds = Counter(), [], 0.0
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "w") as log:
        command = [
            sys.executable,
            "-m",
            "stateguard",
            "proxy",
            "--home",
            home,
            "--listen",
            "0",
            "--max-children",
            "128",
        ]
        with running([*command, "--name", "load", *target], stderr=log) as proxy:
            while not (started := re.search(r":(\d+)/mcp\n", Path(log.name).read_text())):
                if proxy.poll() is not None:
                    sys.exit(Path(log.name).read_text())
                time.sleep(0.05)
            for number in range(rounds):
                began = time.perf_counter()
                asyncio.run(one_round(int(started[1]), calls // rounds, tally))
                seconds += time.perf_counter() - began
                memory.append(megabytes(proxy.pid))
                print(f"{title}: {tally.total()} calls, {seconds:.0f} s, {memory[-1]:.1f} MB", file=sys.stderr)
                if number == 0:
                    before = at_rest(proxy.pid)
            after, children = at_rest(proxy.pid), descendants(proxy.pid)
            ticks = sum(map(int, Path(f"/proc/{proxy.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
        orphans = sum(Path("/proc", pid).exists() for pid in children)
    lost, settled = calls - tally.total(), memory[0]
    sound = not (lost or tally["crossed"] or tally["refused"] or orphans)
    met = sound and memory[-1] <= settled * (1 + MOST_GROWTH) and after[0] <= before[0] and after[1] <= before[1]
    cells = [
        title,
        f"{calls:,}",
        f"{lost} / {tally['crossed']} / {tally['refused']}",
        f"{settled:.0f} → {memory[-1]:.0f} MB",
        f"{before[0]} → {after[0]}",
        f"{before[1]} → {after[1]} → {orphans}",
        f"{calls / seconds:.0f}",
        f"{ticks / os.sysconf('SC_CLK_TCK') / calls * 1000:.1f} ms",
        "met" if met else "**missed**",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few thousand calls")
    quick = parser.parse_args().quick
    size = (2000, 2) if quick else (100_000, ROUNDS)
    with running([*SERVER, "--http"], stdout=subprocess.PIPE) as server:
        url = server.stdout.readline().strip()
        rows = [measure("HTTP", ["--url", url], *size)]
    rows.append(measure("stdio", ["--", *SERVER], *(size if quick else (30_000, 3))))
    print(f"""## Load over HTTP

Target: no lost, crossed or refused reply, memory within {MOST_GROWTH:.0%} of its size after the first round,
and no descriptor or process left over.

{HEADER}
{chr(10).join(rows)}

{CLIENTS} clients call at once through one proxy with default settings and a SQLite store, half in each protocol era.
Of ten calls one is a guarded write, one a remembered read, and eight name no key, and so are held to the last
reads. The manifest is listed again for each.
All clients use the same request ids, and each reply is checked against what its caller sent. The calls come
in rounds, each with new connections, sessions and records. Memory is the proxy's resident size, after the first
round, of 10,000 calls in a full run, and after the last. Descriptors and child processes are counted at rest
after the same two rounds, and processes once more after the proxy has stopped.""")


if __name__ == "__main__":
    main()
