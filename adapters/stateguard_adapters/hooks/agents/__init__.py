"""Each coding agent's dialect: its payloads, its tools, and how much of a result its model gets to see."""

from __future__ import annotations

from stateguard import Misuse
from stateguard_adapters.hooks.agents.event import Event
from stateguard_adapters.hooks.agents.file_tool import FileTool

__all__ = ["Event", "FileTool"]

_GROUP = "stateguard.agents"
#: The class of each built-in agent. Its module has the agent's name.
_BUILT_IN = {
    "claude-code": "ClaudeCode",
    "codex": "Codex",
    "copilot": "Copilot",
    "cursor": "Cursor",
    "gemini": "Gemini",
    "opencode": "OpenCode",
    "pi": "Pi",
}


def agent_names() -> list[str]:
    """The built-in agents, and those that other packages add."""
    from importlib.metadata import entry_points

    return [*_BUILT_IN, *sorted(entry_points(group=_GROUP).names - _BUILT_IN.keys())]


def agent_named(name: str) -> type[Event]:
    """Import one agent's class, since a hook needs no other. Raises `Misuse`."""
    if name not in _BUILT_IN:
        return _added(name)
    module = __import__(f"{__name__}.{name.replace('-', '_')}", fromlist=[_BUILT_IN[name]])
    kind: type[Event] = getattr(module, _BUILT_IN[name])
    return kind


def _added(name: str) -> type[Event]:
    from importlib.metadata import entry_points

    if not (point := next(iter(entry_points(group=_GROUP, name=name)), None)):
        raise Misuse("the package that added this agent is gone; install it again")
    try:
        kind = point.load()
    except Exception as error:
        raise Misuse(f"the agent '{name}' could not be loaded from {point.value}: {error!r}") from error
    if not (isinstance(kind, type) and issubclass(kind, Event) and getattr(kind, "agent", None) == name):
        raise Misuse(f"{point.value} should be a subclass of Event whose `agent` is '{name}'")
    for needed in ("title", "user_settings", "project_settings"):
        if not isinstance(getattr(kind, needed, None), str):
            raise Misuse(f"{point.value} should have a text named `{needed}`")
    if not {"before", "after"} <= set(kind.phases.values()) <= {"before", "after", "turn"}:
        raise Misuse(f"the `phases` of {point.value} should have 'before' and 'after', and may have 'turn'")
    return kind
