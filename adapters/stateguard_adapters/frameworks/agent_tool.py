"""One tool of an agent, in the same words for every framework."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from stateguard_adapters.frameworks.mcp.remote import Remote

DELEGATES = "the guards of the agent that it starts"


@dataclass(frozen=True, eq=False)
class AgentTool:
    """`name`, `description` and `schema` are what the model is offered."""

    name: str
    description: str | None = None
    schema: Mapping[str, Any] = field(default_factory=dict)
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
    #: Given what its function returns: the text, the content blocks or the data that the model is shown.
    shown: Callable[[Any], object] = lambda result: result

    @property
    def function(self) -> Callable[..., Any] | None:
        """The callable that does the work, if it is known."""
        return next(filter(None, self.functions), None)


class LazySchema(Mapping[str, Any]):
    """A JSON schema that is made only if it is looked at: that is slow, and some types have none."""

    def __init__(self, make: Callable[[], Mapping[str, Any]]) -> None:
        self._make = make

    @cached_property
    def _data(self) -> Mapping[str, Any]:
        return self._make()

    def __getitem__(self, key: str) -> Any:
        return self._data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)
