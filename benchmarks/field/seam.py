"""All that the benchmark uses of the product in its own process: the guard of the state behind a server."""

from stateguard.adapter import ordered_time
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.mcp.state import open_state
from stateguard_adapters.mcp.state.interface import Request, Setting
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import may_repeat

SERVER = "field"
WITHOUT_PRESETS = {"preset": "none"}


def _rules(name, settings):
    return Rules({"server": {name: settings}})


def _catalog(server):
    return Catalog(_rules(SERVER, {}), SERVER, server["tools"], server["info"])


def has_preset(server):
    return _catalog(server).preset != WITHOUT_PRESETS["preset"]


def repeat_test(server):
    """A function that says whether the product would repeat a call, given its params."""
    catalog = _catalog(server)
    return lambda params: may_repeat(ParsedCall(catalog, params["name"], params.get("arguments")))


class Guard:
    """One conversation's guard on a memory store. `server` has the `command`, `tools` and `info` of the server."""

    def __init__(self, server, settings, mode, audit, name=SERVER):
        guard = ToolGuard(_rules(name, settings), store="memory://", mode=mode, audit=audit)
        self._server = server
        self._state = open_state(Setting(guard, name, f"mcp/{name}/=agent", server["command"]))

    def begin(self, params, ask):
        """The admitted call, or None if the guard has no interest in it. Raises a `Refusal`."""
        request = Request("tools/call", params, ordered_time(), ask, self._server["tools"], self._server["info"])
        return self._state.begin(request) if self._state.concerns(request) else None
