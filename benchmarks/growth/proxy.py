"""Jobs of the MCP proxy, over stdio and over HTTP, and of the commands that set it up."""

import contextlib
import http.client
import itertools
import json
import re
import subprocess
from pathlib import Path

from benchmarks.growth.jobs import STATEGUARD, job, running
from benchmarks.http_load import LEGACY, META, MODERN, SERVER
from benchmarks.http_load import running as started

_ids = itertools.count()


def request(tool, **arguments):
    params = {"name": tool, "arguments": arguments, "_meta": META}
    return json.dumps({"jsonrpc": "2.0", "id": next(_ids), "method": "tools/call", "params": params}).encode()


def require_success(response):
    if json.loads(response).get("result", {"isError": True}).get("isError"):
        raise RuntimeError(response[:500])


@contextlib.contextmanager
def over_stdio(tools=30):
    """A function that sends its requests at once through a proxy on stdio, and waits for all the responses."""
    command = [*STATEGUARD, "proxy", "--name", "demo", "--", *SERVER, "--tools", str(tools)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as proxy:

        def send(*requests):
            proxy.stdin.write(b"\n".join(requests) + b"\n")
            proxy.stdin.flush()
            for _ in requests:
                require_success(proxy.stdout.readline())

        yield send


@contextlib.contextmanager
def listening(tools=30):
    """A connection to a listening proxy, which stands before a server at a URL."""
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(started([*SERVER, "--http", "--tools", str(tools)], stdout=subprocess.PIPE))
        command = [*STATEGUARD, "proxy", "--name", "demo", "--listen", "0", "--url", server.stdout.readline().strip()]
        command += ["--unpinned-arg", "0"]  # the server has another port at each start
        proxy = stack.enter_context(started(command, stderr=subprocess.PIPE))
        port = int(re.search(r":(\d+)/mcp", proxy.stderr.readline())[1])
        yield stack.enter_context(contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)))


@contextlib.contextmanager
def over_http(tools=30):
    """A function that sends one request, as a named caller, through a listening proxy."""
    with listening(tools) as connection:

        def send(body, caller="only"):
            headers = {"Content-Type": "application/json", "Authorization": caller, "Stateguard-Scope": caller}
            headers |= {"Mcp-Protocol-Version": MODERN, "Mcp-Method": "tools/call"}
            connection.request("POST", "/mcp", body, headers | {"Mcp-Name": json.loads(body)["params"]["name"]})
            require_success(connection.getresponse().read())

        yield send


def read_and_write(send, value="new", times=1, **more):
    for _ in range(times):
        send(request("read_record", id="a"))
        send(request("write_record", id="a", value=value, **more))


for interface, connected in (("stdio", over_stdio), ("HTTP", over_http)):

    @job("Start, and make the first call", 100, "tools", interface=interface)
    def _(size, connected=connected):
        def work():
            with connected(size) as send:
                send(request("read_record", id="a"))

        return work

    @job("Read a record and write it, 20 times", 100, "tools", interface=interface)
    def _(size, connected=connected):
        with connected(size) as send:
            yield lambda: read_and_write(send, times=20)

    @job("Read a large record and write it", 1000, "rows", interface=interface)
    def _(size, connected=connected):
        rows = json.dumps([{"id": f"row-{number}", "title": f"Row number {number}"} for number in range(size)])
        with connected() as send:
            send(request("write_record", id="a", value=rows))
            yield lambda: read_and_write(send, rows)

    @job("Read a record, and write it with many arguments", 300, "arguments", interface=interface)
    def _(size, connected=connected):
        fields = {f"field_{number}": f"value {number}" for number in range(size)}
        with connected() as send:
            yield lambda: read_and_write(send, **fields)


@job("Send reads all at once", 50, "calls", interface="stdio")
def _(size):
    with over_stdio() as send:
        yield lambda: send(*(request("read_record", id=str(number)) for number in range(size)))


@job("Read and write 20 times, beside other callers", 50, "callers", interface="HTTP", need=1)
def _(size):
    with over_http() as send:
        for number in range(size):
            send(request("read_record", id="a"), f"caller-{number}")
        yield lambda: read_and_write(send, times=20)


@job("Open and close 20 sessions, after others", 100, "sessions", interface="HTTP", need=1)
def _(size):
    with listening() as connection:

        def visit(times):
            hello = {"id": 1, "method": "initialize", "params": {"protocolVersion": LEGACY, "capabilities": {}}}
            for _ in range(times):
                connection.request("POST", "/mcp", json.dumps(hello), {"Content-Type": "application/json"})
                require_success((response := connection.getresponse()).read())
                connection.request("DELETE", "/mcp", headers={"Mcp-Session-Id": response.headers["Mcp-Session-Id"]})
                connection.getresponse().read()

        visit(size)
        yield lambda: visit(20)


@job("Serve 20 new callers", 100, "tools", interface="HTTP")
def _(size):
    with over_http(size) as send:
        yield lambda: [send(request("read_record", id="a"), f"caller-{next(_ids)}") for _ in range(20)]


@job("Pin a server, compare it and forget it", 100, "tools", interface="command line")
def _(size):
    pin = ["pin", "--name", "demo", "--", *SERVER, "--tools", str(size)]
    return running(pin, ["diff", "demo"], ["forget", "demo"])


def servers(count):
    return {f"s{number}": {"command": "npx", "args": ["-y", f"s{number}"]} for number in range(count)}


def wrapping(name, text):
    Path(name).write_text(text)
    return running(["wrap", name, "--yes"], ["status"], ["unwrap", name, "--yes"])


@job("Wrap, list and unwrap a JSON config", 20, "servers", interface="command line")
def _(size):
    return wrapping("mcp.json", json.dumps({"mcpServers": servers(size)}, indent=2))


@job("Wrap, list and unwrap Claude Code's config", 20, "projects", interface="command line")
def _(size):
    project = {"history": [{"display": f"prompt {number}"} for number in range(30)], "mcpServers": servers(1)}
    return wrapping(".claude.json", json.dumps({"projects": {f"/p{n}": project for n in range(size)}}, indent=2))


@job("Wrap, list and unwrap a TOML config", 10, "servers", interface="command line")
def _(size):
    return wrapping(
        "config.toml", "".join(f'[mcp_servers.s{n}]\ncommand = "npx"\nargs = ["-y"]\n' for n in range(size))
    )
