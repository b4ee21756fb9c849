"""The definitions that a scripted server starts with, and those of entries that a test adds."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RECORD_SCHEME = "record://"


def _tool(name: str, description: str, *, read_only: bool, **arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": arguments, "required": list(arguments)},
        "annotations": {"readOnlyHint": True} if read_only else {"readOnlyHint": False, "destructiveHint": True},
    }


_TEXT = {"type": "string"}
RECORD_TOOLS = {
    tool["name"]: tool
    for tool in (
        _tool("read_record", "Read one record.", read_only=True, id=_TEXT),
        _tool("write_record", "Create or replace one record.", read_only=False, id=_TEXT, value={}),
        _tool("list_records", "List every record.", read_only=True),
        _tool("search_records", "List the records whose id or value contains some text.", read_only=True, query=_TEXT),
    )
}


def blank(kind: str, name: str) -> dict[str, Any]:
    """The least that a client accepts as a definition."""
    if kind == "tools":
        return {"name": name, "inputSchema": {"type": "object"}}
    if kind == "templates":
        return {"name": name, "uriTemplate": f"{RECORD_SCHEME}{{id}}"}
    return {"name": name}
