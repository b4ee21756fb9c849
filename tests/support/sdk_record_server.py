"""A record server written with the official SDK: `python FILE FOLDER [http]`. Each record is a file in the folder."""

import socket
import sys
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.types import ToolAnnotations
from pydantic import Field

server = MCPServer("records", log_level="WARNING")
Id = Annotated[str, Field(json_schema_extra={"x-mcp-header": "Record"})]


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def read_record(id: Id) -> str:
    return Path(sys.argv[1], id).read_text()


@server.tool()
async def write_record(id: Id, value: str, ctx: Context) -> str:
    await ctx.report_progress(1, 2)
    Path(sys.argv[1], id).write_text(value)
    return "written"


if __name__ == "__main__":
    if sys.argv[2:] == ["http"]:
        bound = socket.create_server(("127.0.0.1", 0))
        print(f"http://127.0.0.1:{bound.getsockname()[1]}/mcp", flush=True)
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([bound])
    else:
        server.run()
