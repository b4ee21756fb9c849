"""The presets and the decoders: our own, and those that other packages add through entry points."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from stateguard import Misuse
from stateguard.adapter import visible
from stateguard.tools import Rules
from stateguard_adapters.records.replies.decoding import Decoder

NO_PRESET = "none"
_FOLDER = os.path.join(os.path.dirname(__file__), os.pardir, os.pardir, "presets")


@cache
def presets() -> dict[str, Rules]:
    """By name. An entry point of `stateguard.presets` names the path of a TOML file."""
    files = sorted(name for name in os.listdir(_FOLDER) if name.startswith("mcp-"))
    own = {name[4:-5]: Rules.preset(os.path.join(_FOLDER, name)) for name in files}
    return own | {name: rules for name, rules in _added("stateguard.presets", Rules.load).items() if name not in own}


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
