"""Describe one of an agent's file tools by the names of its arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from stateguard import Misuse
from stateguard_adapters.workspace.plans.plan import Cut

#: The old text, the new text, and whether every occurrence is replaced.
Replacement = tuple[str, str, bool]
_EFFECTS = ("read", "replace", "edit", "update", "delete", "patch")


@dataclass(eq=False, repr=False)
class FileTool:
    """What one of an agent's tools does to a file. All but `effect` are names of the tool's arguments."""

    effect: Literal["read", "replace", "edit", "update", "delete", "patch"]
    path: str = ""
    _: KW_ONLY
    content: str = ""
    old: str = ""
    new: str = ""
    every: str = ""
    edits: str = ""
    first: str = ""
    last: str = ""
    count: str = ""

    def __post_init__(self) -> None:
        if self.effect not in _EFFECTS:
            raise Misuse(f"a tool's effect is one of {', '.join(_EFFECTS)}, not {self.effect!r}")
        for name in {"edit": ("path", "old", "new"), "patch": ("content",)}.get(self.effect, ("path",)):
            if not getattr(self, name):
                raise Misuse(f"a tool with the effect '{self.effect}' needs `{name}`")

    def replacements(self, arguments: Mapping[str, Any]) -> list[Replacement]:
        """What a call of an editing tool replaces."""
        return [
            (str(edit.get(self.old, "")), str(edit.get(self.new, "")), bool(edit.get(self.every)))
            for edit in arguments.get(self.edits, [arguments])
        ]

    def cut(self, arguments: Mapping[str, Any]) -> Cut:
        """The lines that a call of a reading tool asks for."""
        start, count = (_positive(arguments.get(self.first)) or 1) - 1, _positive(arguments.get(self.count))
        return start, start + count if count else _positive(arguments.get(self.last))

    def lines(self, first: int, last: int) -> dict[str, Any] | None:
        """The arguments that ask for these lines, counted from 1. None if the tool has none."""
        end = {self.count: last - first + 1} if self.count else {self.last: last} if self.last else {}
        return {self.first: first, **end} if self.first and end else None


def _positive(value: object) -> int | None:
    """A line number or a count, if the value is one."""
    return int(value) if isinstance(value, int | float) and 0 < value < 1e15 else None
