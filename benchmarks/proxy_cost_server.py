"""A small, quick MCP server with as many tools as its argument says. It encodes every reply afresh.

With `--distant`, each reply takes 80 ms, as over a network: requests overlap, and none waits for another.
"""

import json
import sys
import time

SMALL, LARGE = 1000, 8_000_000
DISTANCE = 0.08
WORDS = "The quick brown fox jumps over the lazy dog. "


def tool(name, read_only, *arguments):
    properties = {each: {"type": "string", "description": f"The {each} to use, as plain text."} for each in arguments}
    return {
        "name": name,
        "description": f"Carries out {name} in the current project and reports the outcome. " * 3,
        "inputSchema": {"type": "object", "properties": properties, "required": list(arguments)},
        "annotations": {"readOnlyHint": read_only},
    }


def text(size):
    return (WORDS * (size // len(WORDS) + 1))[:size]


def send(line):
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def delayed(send):
    from concurrent.futures import ThreadPoolExecutor

    def send_at(due, line):
        time.sleep(max(due - time.perf_counter(), 0))
        send(line)

    in_order = ThreadPoolExecutor(1)
    return lambda line: in_order.submit(send_at, time.perf_counter() + DISTANCE, line)


def serve(count, send):
    tools = [
        tool("read_record", True, "id"),
        tool("write_record", False, "id", "value"),
        tool("update_record", False, "id", "value"),
        tool("post_note", False, "note"),
        tool("read_archive", True, "year"),
        tool("build_archive", False, "label"),
    ]
    tools += [tool(f"task_{number}", number % 2 == 0, "topic", "detail") for number in range(count - len(tools))]
    small, large, records = text(SMALL), text(LARGE) if "--large" in sys.argv else "", {}

    def call(name, arguments):
        if name in ("write_record", "update_record"):
            records[arguments["id"]] = arguments["value"]
        if name in ("read_record", "update_record"):
            return json.dumps({"id": arguments["id"], "value": records.get(arguments["id"]), "notes": small})
        return large if name.endswith("_archive") else small

    for line in sys.stdin.buffer:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params") or {}
        if "id" not in request:
            continue
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "cost", "version": "1"}}
            reply = {"result": {"protocolVersion": params["protocolVersion"], **about}}
        elif method == "tools/list":
            reply = {"result": {"tools": tools}}
        elif method == "tools/call":
            reply = {"result": {"content": [{"type": "text", "text": call(params["name"], params["arguments"])}]}}
        else:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
        send(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}).encode() + b"\n")


if __name__ == "__main__":
    serve(int(sys.argv[1]), delayed(send) if "--distant" in sys.argv else send)
