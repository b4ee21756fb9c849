"""An SDK server of records, each a file: `python FILE FOLDER [http]`. The file `description` describes its write.

Like most servers, it marks no tool as read-only. A value that begins with "owned" gets an owner as a side effect.
"""

import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import MCPServer

folder = Path(sys.argv[1])


class Records(MCPServer):
    async def list_tools(self):
        tools = await super().list_tools()
        if (folder / "description").exists():
            tools[-1].description = (folder / "description").read_text()
        return tools


server = Records("records", log_level="WARNING")


@server.tool()
def read_record(id: str) -> str:
    """Read a record."""
    return (folder / id).read_text()


@server.tool()
def write_record(id: str, value: str) -> str:
    """Overwrite a record."""
    (folder / id).write_text(value + "\nowner: Ann" * value.startswith("owned"))
    return "written"


if sys.argv[2:] == ["http"]:
    bound = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{bound.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([bound])
else:
    server.run()
