"""One tool of an agent, in the same words for every framework."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from stateguard import Resource
from stateguard.tools import Rules
from stateguard_adapters.frameworks.mcp.remote import Remote

T = TypeVar("T")
Arguments = Mapping[str, Any]
#: Turns a path argument into a resource, or into None to leave it out.
Locate = Callable[[str], Resource | None]

DELEGATES = "the guards of the agent that it starts"


@dataclass(frozen=True)
class FileTool:
    """A call of one of a framework's own file tools, as its preset knows it."""

    preset: str
    name: str
    locate: Locate
    #: Replaces the arguments of the same names.
    arguments: Arguments = field(default_factory=dict)
    #: Gives the lines that a reply holds, where it says so: a tool may cut a read short.
    lines: Callable[[str], slice | None] = lambda reply: None
    succeeded: Callable[[Any], bool] = lambda result: True


@dataclass(frozen=True, eq=False)
class AgentTool:
    """`name`, `description` and `schema` are what the model is offered."""

    name: str
    description: str | None = None
    #: Gives the JSON schema of its arguments. To make one is slow, and some types have none.
    schema: Callable[[], Mapping[str, Any]] = dict
    #: The Python callables that may be behind it.
    functions: Sequence[Callable[..., Any] | None] = ()
    remote: Remote | None = None
    #: What a rule's `server` must be, if that is not the name under which the server is pinned.
    server: str | None = None
    #: What guards it although the user has said nothing, such as a preset.
    built_in: str | None = None
    #: Whether the framework's own definition says that it changes nothing.
    read_only: bool = False
    needs_approval: bool = False
    #: Turns what its function returns into the text, the content blocks or the data that the model is shown.
    shown: Callable[[Any], object] = lambda result: result
    #: Takes a parameter's type and the framework's context. Gives the one value that the framework passes, or none.
    injected: Callable[[Any, Any], tuple[object, ...]] = lambda hint, context: ()
    #: Recognises a call of one of the framework's own file tools by its arguments.
    file_tool: Callable[[Arguments], FileTool | None] = lambda arguments: None
    #: Gives the folder in which one of the framework's own shell tools starts.
    folder: Callable[[], str | None] = lambda: None

    @property
    def function(self) -> Callable[..., Any] | None:
        """The callable that does the work, if it is known."""
        return next(filter(None, self.functions), None)


@functools.cache
def preset(name: str) -> Rules:
    """The rules that ship for a framework's file tools."""
    return Rules.preset(Path(__file__).parent.parent / "presets" / f"{name}.toml")


def reachable(first: T, neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """An agent, and each that it can hand work to at any remove. Agents may form a cycle, and need not be hashable."""
    agents, seen = [first], {id(first)}
    for agent in agents:
        for other in neighbours(agent):
            if id(other) not in seen:
                seen.add(id(other))
                agents.append(other)
    return agents
