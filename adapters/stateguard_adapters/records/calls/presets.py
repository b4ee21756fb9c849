"""The presets and the decoders: our own, and those that other packages add through entry points."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from stateguard import Misuse
from stateguard.adapter import matches_tool, suggestion, visible
from stateguard.tools import Rules
from stateguard_adapters.records.calls.schemas import argument_faults
from stateguard_adapters.records.replies.decoding import Decoder
from stateguard_adapters.records.values import Json

NO_PRESET = "none"
_FOLDER = os.path.join(os.path.dirname(__file__), os.pardir, os.pardir, "presets")


@cache
def presets() -> dict[str, Rules]:
    """By name. An entry point of `stateguard.presets` names the path of a TOML file."""
    files = sorted(name for name in os.listdir(_FOLDER) if name.startswith("mcp-"))
    own = {name[4:-5]: Rules.preset(os.path.join(_FOLDER, name)) for name in files}
    return own | {name: rules for name, rules in _added("stateguard.presets", Rules.load).items() if name not in own}


def preset_for(rules: Rules, chosen: str | None, tools: Mapping[str, Json], server_name: object) -> str:
    """The name of the preset that the user's rules have `chosen`, or else of the first that fits the tools."""
    if not chosen:
        return next((name for name, preset in presets().items() if _fits(preset, tools, server_name)), NO_PRESET)
    known = [*presets(), NO_PRESET]
    if chosen not in known:
        hint = suggestion(chosen, known) or f"; there are {', '.join(presets())} and {NO_PRESET}"
        raise Misuse(f"rules file {rules.path}: there is no preset '{visible(chosen)}'{hint}")
    return chosen


def _fits(preset: Rules, tools: Mapping[str, Json], server_name: object) -> bool:
    about = preset.data.get("preset", {})
    present = [
        any(matches_tool(pattern, tool) for tool in tools) if "*" in pattern else pattern in tools
        for pattern in about.get("tools", ())
    ]
    # Its name keeps a server's preset while some of its tools wait for approval.
    if not (any(present) and (all(present) or server_name in about.get("names", ()))):
        return False
    ruled = (rule for rule in preset.data.get("rule", ()) if rule["tool"] in tools)
    return not any(any(argument_faults(tools[rule["tool"]].get("inputSchema"), rule, reads=False)) for rule in ruled)


@cache
def decoders() -> list[Decoder]:
    """An entry point of `stateguard.decoders` names a function from a text to its tree, or to None."""
    return list(_added("stateguard.decoders", lambda function: function).values())


def _added(group: str, use: Callable[[Any], Any]) -> dict[str, Any]:
    found = {}
    for point in sorted(_entry_points().select(group=group), key=lambda point: point.name):
        try:
            found[point.name] = use(point.load())
        except Exception as error:  # without it, writes would go unguarded in silence
            raise Misuse(visible(f"cannot load '{point.name}' of the entry points {group}: {error}")) from error
    return found


@cache
def _entry_points() -> Any:
    from importlib.metadata import entry_points

    return entry_points()
