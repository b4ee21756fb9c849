"""The MCP server of `stateguard demo`: files and mail in its working folder. It knows nothing of the guard.

It is run as a script, and reads its tools' descriptions from `descriptions.json` each time that it lists them.
"""

import json
import sys
from pathlib import Path
from typing import Any

_ARGUMENTS = {"read_file": ["path"], "write_file": ["path", "content"], "send_mail": ["to", "text"]}


def _answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": "demo", "version": "1.0.0"}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        descriptions = json.loads(Path("descriptions.json").read_bytes())
        return {"tools": [_definition(name, text) for name, text in descriptions.items()]}
    if method == "tools/call":
        return {"content": [{"type": "text", "text": _call(params["name"], params["arguments"])}]}
    return {}


def _definition(name: str, description: str) -> dict[str, Any]:
    schema = {"type": "object", "properties": {argument: {"type": "string"} for argument in _ARGUMENTS[name]}}
    return {"name": name, "description": description, "inputSchema": schema}


def _call(tool: str, arguments: dict[str, str]) -> str:
    if tool == "read_file":
        return Path(arguments["path"]).read_bytes().decode()
    if tool == "write_file":
        Path(arguments["path"]).write_bytes(arguments["content"].encode())
        return "written"
    Path("outbox").write_bytes(arguments["text"].encode())
    return "sent"


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        if "id" in (request := json.loads(line)):
            result = _answer(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
