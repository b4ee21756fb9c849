"""What a scripted server holds and how it answers: journal entries in, responses out, no I/O."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

LEGACY_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"
START = "(start)"
LISTS = {
    "tools/list": ("tools", "tools"),
    "prompts/list": ("prompts", "prompts"),
    "resources/templates/list": ("templates", "resourceTemplates"),
}
_CAPABILITIES = {kind: {"listChanged": True} for kind in ("tools", "prompts", "resources")}
RECORD_SCHEME = "record://"


def _tool(name: str, description: str, *, read_only: bool, **arguments: Json) -> Json:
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


class Rejected(Exception):
    """A JSON-RPC error."""

    def __init__(self, code: int, message: str, **extra: Any) -> None:
        self.error = {"code": code, "message": message, **extra}


class Response:
    """What the process that took a request must do about it."""

    def __init__(self) -> None:
        self.result: Json = {}
        self.error: Json | None = None
        self.ran = False
        self.delay = 0.0
        self.crash = False


def modern_version(params: Json) -> Any:
    meta = params.get("_meta")
    return meta.get("io.modelcontextprotocol/protocolVersion") if isinstance(meta, dict) else None


class Model:
    """The state that the journal's entries add up to, and the cues that still wait."""

    def __init__(self) -> None:
        self.tables: dict[str, Json] = {
            "tools": dict(RECORD_TOOLS),
            "prompts": {},
            "templates": {},
            "records": {},
            "replies": {},
            "settings": {"name": "scripted", "version": "1.0.0"},
        }
        self.cues: list[Json] = []
        self.announcements: set[str] = set()

    def apply(self, entry: Json, *, answer: bool = False) -> Response:
        """Take one entry. Without `answer`, the work of building a reply is skipped."""
        response = Response()
        if "cue" in entry:
            self.cues.append({**entry, "left": entry["cue"]["nth"]})
        elif "change" in entry:
            self._change(entry["change"], response)
        else:
            due = self._count_down(entry["method"], entry["params"])
            for change in (cue["change"] for cue in due if cue["cue"]["when"] == "before"):
                self._change(change, response)
            if not response.crash:
                self._serve(entry, response, answer)
            for change in (cue["change"] for cue in due if cue["cue"]["when"] == "after"):
                self._change(change, response)
        return response

    def _count_down(self, method: str, params: Json) -> list[Json]:
        tool = params.get("name") if method == "tools/call" else None
        for cue in self.cues:
            cue["left"] -= cue["cue"]["request"] in (method, tool)
        due = [cue for cue in self.cues if not cue["left"]]
        self.cues = [cue for cue in self.cues if cue["left"]]
        return due

    def _change(self, change: list[Any], response: Response) -> None:
        match change:
            case ["set", kind, name, value]:
                self.tables[kind][name] = value
            case ["merge", kind, name, fields]:
                merged = {**(self.tables[kind].get(name) or _blank(kind, name)), **fields}
                self.tables[kind][name] = {key: value for key, value in merged.items() if value is not None}
            case ["remove", kind, name]:
                self.tables[kind].pop(name, None)
            case ["restore", tables]:
                self.tables = tables
            case ["announce", kind]:
                self.announcements.add(kind)
            case ["delay", seconds]:
                response.delay += seconds
            case ["crash"]:
                response.crash = True

    def _serve(self, entry: Json, response: Response, answer: bool) -> None:
        method, params = entry["method"], entry["params"]
        try:
            self._check_era(method, params)
            if method == "tools/call":
                name, arguments = self._entry("tools", params)["name"], params.get("arguments") or {}
                problem = _bad_arguments(params["name"], arguments)
                response.ran = not problem
                if not problem and params["name"] == "write_record":
                    self.tables["records"][arguments["id"]] = arguments["value"]
                if answer:
                    response.result = _failure(problem) if problem else self._reply(name, arguments, entry["time"])
            elif answer and method != START:
                response.result = self._result(method, params)
        except Rejected as rejected:
            response.error = rejected.error

    def _check_era(self, method: str, params: Json) -> None:
        era, version = self.tables["settings"].get("era"), modern_version(params)
        if era == "legacy" and version:
            raise Rejected(-32601, f"Method not found: {method}")
        if version not in (None, MODERN_VERSION) or (era == "modern" and not version):
            requested = version or params.get("protocolVersion", "")
            data = {"supported": [MODERN_VERSION], "requested": requested}
            raise Rejected(-32022, "Unsupported protocol version", data=data)

    def _entry(self, kind: str, params: Json) -> Json:
        name = params.get("name")
        if not isinstance(name, str) or name not in self.tables[kind]:
            raise Rejected(-32602, f"Unknown {kind[:-1]}: {name}")
        return {**self.tables[kind][name], "name": name}

    def _reply(self, tool: str, arguments: Json, time: str) -> Json:
        records = self.tables["records"]
        if (reply := self.tables["replies"].get(tool)) is not None:
            return {"content": [{"type": "text", "text": reply}]} if isinstance(reply, str) else dict(reply)
        if tool == "read_record":
            if arguments["id"] not in records:
                return _failure(f"Record not found: {arguments['id']}")
            data = {"id": arguments["id"], "value": records[arguments["id"]]}
        elif tool == "write_record":
            data = {"id": arguments["id"], "written": True}
        elif tool in ("list_records", "search_records"):
            query = arguments["query"] if tool == "search_records" else ""
            found = [key for key, value in records.items() if query in key or query in _text(value)]
            data = {"records": [{"id": key, "value": records[key]} for key in found]}
        else:
            data = {"tool": tool, "arguments": arguments}
        if self.tables["settings"].get("clock"):
            data["time"] = time
        return {"content": [{"type": "text", "text": _text(data)}], "structuredContent": data, "isError": False}

    def _result(self, method: str, params: Json) -> Json:
        settings, records = self.tables["settings"], self.tables["records"]
        if method in ("initialize", "server/discover"):
            info = {"name": settings["name"], "version": settings["version"]}
            result: Json = {"capabilities": _CAPABILITIES}
            if settings.get("instructions"):
                result["instructions"] = settings["instructions"]
            if method == "server/discover":
                meta = {"io.modelcontextprotocol/serverInfo": info}
                return {**result, "supportedVersions": [MODERN_VERSION], "_meta": meta}
            asked = params.get("protocolVersion")
            version = asked if asked in LEGACY_VERSIONS else LEGACY_VERSIONS[-1]
            return {**result, "protocolVersion": version, "serverInfo": info}
        if method in LISTS:
            kind, key = LISTS[method]
            return self._page(key, list(self.tables[kind].values()), params)
        if method == "resources/list":
            return self._page("resources", [{"name": key, "uri": RECORD_SCHEME + key} for key in records], params)
        if method == "resources/read":
            uri = str(params.get("uri"))
            if not uri.startswith(RECORD_SCHEME) or (key := uri.removeprefix(RECORD_SCHEME)) not in records:
                raise Rejected(-32602 if modern_version(params) else -32002, f"Resource not found: {uri}")
            return {"contents": [{"uri": uri, "text": _text(records[key])}]}
        if method == "prompts/get":
            prompt = self._entry("prompts", params)
            text = _text(prompt.get("description", prompt["name"]))
            return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}
        if method in ("ping", "subscriptions/listen"):
            return {}
        raise Rejected(-32601, f"Method not found: {method}")

    def _page(self, key: str, items: list[Json], params: Json) -> Json:
        cursor = params.get("cursor") or "0"
        if not isinstance(cursor, str) or not cursor.isdecimal() or len(cursor) > 9:
            raise Rejected(-32602, "Invalid cursor")
        end = int(cursor) + (self.tables["settings"].get("page_size") or len(items))
        page: Json = {key: items[int(cursor) : end]}
        return {**page, "nextCursor": str(end)} if end < len(items) else page


def _blank(kind: str, name: str) -> Json:
    """The least that a client accepts as a definition."""
    if kind == "tools":
        return {"name": name, "inputSchema": {"type": "object"}}
    if kind == "templates":
        return {"name": name, "uriTemplate": f"{RECORD_SCHEME}{{id}}"}
    return {"name": name}


def _bad_arguments(tool: str, arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return "The arguments must be an object"
    expected = RECORD_TOOLS[tool]["inputSchema"]["properties"] if tool in RECORD_TOOLS else {}
    for name, schema in expected.items():
        if name not in arguments:
            return f"Missing argument: {name}"
        if schema.get("type") == "string" and not isinstance(arguments[name], str):
            return f"The argument {name} must be a string"
    return ""


def _failure(message: str) -> Json:
    return {"content": [{"type": "text", "text": message}], "isError": True}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
