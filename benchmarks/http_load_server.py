"""The server behind the load benchmark, as light as can be so that the proxy is what gets measured.

With `--http` it prints its URL and serves that; otherwise it speaks stdio. `--tools N` adds that many more tools.
"""

import json
import os
import sys


def tool(name, read_only, *arguments):
    schema = {"type": "object", "properties": {argument: {"type": "string"} for argument in arguments}}
    return {"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": read_only}}


TOOLS = [tool("read_record", True, "id"), tool("write_record", False, "id", "value"), tool("echo", False, "text")]
if "--tools" in sys.argv:
    TOOLS += [tool(f"task_{n}", n % 2 == 0, "topic") for n in range(int(sys.argv[sys.argv.index("--tools") + 1]))]
records = {}


def respond(message):
    params = message.get("params", {})
    arguments = params.get("arguments", {})
    match params.get("name") or message["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "load", "version": "1"}}
            outcome = {"result": {"protocolVersion": params["protocolVersion"], **about}}
        case "tools/list":
            outcome = {"result": {"tools": TOOLS}}
        case "read_record" | "write_record" | "echo" as name:
            if name == "write_record":
                records[arguments["id"]] = arguments["value"]
            text = arguments["text"] if name == "echo" else records.get(arguments["id"], "")
            outcome = {"result": {"content": [{"type": "text", "text": text}]}}
        case _:
            outcome = {"error": {"code": -32601, "message": "Method not found"}}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}).encode()


def serve_stdio():
    for line in sys.stdin.buffer:
        if "id" in (message := json.loads(line)):
            os.write(1, respond(message) + b"\n")


async def serve_http():
    async def connection(reader, writer):
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = head.lower().partition(b"content-length:")[2].partition(b"\r")[0]
                message = json.loads(await reader.readexactly(int(length or 0)) or "{}")
                body = respond(message) if "id" in message else b""
                extra = b"Content-Type: application/json\r\n"
                if message.get("method") == "initialize":
                    extra += b"Mcp-Session-Id: %s\r\n" % os.urandom(8).hex().encode()
                status = 202 if message and not body else 200
                writer.write(b"HTTP/1.1 %d OK\r\n%sContent-Length: %d\r\n\r\n%s" % (status, extra, len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(connection, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    if "--http" in sys.argv:
        import asyncio

        asyncio.run(serve_http())
    else:
        serve_stdio()
