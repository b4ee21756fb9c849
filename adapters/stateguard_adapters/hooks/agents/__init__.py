"""Each coding agent's dialect: its payloads, its tools, and how much of a result its model gets to see."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from stateguard import Misuse
from stateguard_adapters.hooks.agents.event import Event, FileTool

__all__ = ["Event", "FileTool"]

_GROUP = "stateguard.agents"
_BUILT_IN = {
    "claude-code": ("claude_code", "ClaudeCode"),
    "codex": ("codex", "Codex"),
    "copilot": ("copilot", "Copilot"),
    "cursor": ("cursor", "Cursor"),
    "gemini": ("gemini", "Gemini"),
    "opencode": ("opencode", "OpenCode"),
    "pi": ("pi", "Pi"),
}


class _Agents(Mapping[str, type[Event]]):
    """Ours, and those of other packages. Each is imported when it is asked for, since a hook needs only one."""

    def __init__(self) -> None:
        self._loaded: dict[str, type[Event]] = {}

    def __getitem__(self, name: str) -> type[Event]:
        if name not in self._loaded:
            self._loaded[name] = _built_in(*_BUILT_IN[name]) if name in _BUILT_IN else _added(name)
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in _BUILT_IN or name in list(self)

    def __iter__(self) -> Iterator[str]:
        yield from _BUILT_IN
        from importlib.metadata import entry_points

        yield from sorted(entry_points(group=_GROUP).names - _BUILT_IN.keys())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _built_in(module: str, name: str) -> type[Event]:
    kind: type[Event] = getattr(__import__(f"{__name__}.{module}", fromlist=[name]), name)
    return kind


def _added(name: str) -> type[Event]:
    from importlib.metadata import entry_points

    point = entry_points(group=_GROUP)[name]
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


AGENTS: Mapping[str, type[Event]] = _Agents()
