"""Who sees the reply to a call: the model, an MCP App, or a client's cache. Only what the model sees is remembered."""

from __future__ import annotations

from stateguard_adapters.mcp.state_seam import Request
from stateguard_adapters.mcp.wire.messages import Json


def tool_of(request: Request) -> Json:
    """The definition of the tool that is called; nothing for a resource."""
    return request.tools.get(str(request.params.get("name")), {}) if request.method == "tools/call" else {}


def is_marked_read_only(request: Request) -> bool:
    return request.method != "tools/call" or _inside(tool_of(request), "annotations", "readOnlyHint") is True


def is_the_models(request: Request, *, client_has_apps: bool) -> bool:
    """False for what an App does by itself. The model sees none of it, and its writes are a person's."""
    if request.method != "tools/call":
        return not str(request.params.get("uri")).startswith("ui://")
    audience = _inside(tool_of(request), "_meta", "ui", "visibility")
    if not isinstance(audience, list) or "model" in audience:
        return True
    # A client that knows nothing of Apps offers such a tool to the model all the same.
    return not client_has_apps and not is_marked_read_only(request)


def uncached(response: Json) -> Json:
    """A refusal is cleared by reading again, so that read must reach the server and not the client's cache."""
    if not _inside(response, "result", "ttlMs"):
        return response
    return {**response, "result": {**response["result"], "ttlMs": 0}}


def _inside(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
