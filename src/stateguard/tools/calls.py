"""How an integration describes a tool call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

from stateguard.core.canonical import canonical
from stateguard.core.errors import Misuse
from stateguard.core.resource import Resource
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.clock import ordered_time
from stateguard.core.text import quoted

Effect = Literal["use", "update", "replace", "edit", "delete", "move", "incidental"]


class Edit(NamedTuple):
    """Replace the first occurrence of `old`, or with `every` each one."""

    old: str
    new: str
    every: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Shows:
    """The call shows a resource to the agent."""

    resource: Resource
    _: KW_ONLY
    #: The lines shown, if not all: `slice(0, 10)`, `slice(-10, None)`.
    lines: slice | None = None
    #: How the reply's text relates to the content, where that is known. It is then checked.
    reply: Literal["equals", "contains"] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Depends:
    """The call needs a resource to be as the agent saw it. `effect` is what the call does to it:

    - `use`: leaves it alone, as running a script does.
    - `update`: changes it in a way that the guard cannot predict.
    - `replace`: overwrites it whole, with `content` if that is known.
    - `edit`: applies `edits`. An outside change elsewhere in the text does not stop it.
    - `delete`, or `move` it `to` another place.
    - `incidental`: may change it in passing, as a formatter does. Nothing is locked or verified; a change
      counts as the agent's own but unseen, and stops only a later `replace`.
    """

    resource: Resource
    effect: Effect = "update"
    _: KW_ONLY
    content: bytes | str | None = None
    edits: Sequence[Edit] = ()
    to: Resource | None = None
    #: Refuse if the resource exists and the agent has not read it.
    required: bool = False
    #: What clears a refusal, worded as an order: 'Call read_record with {"id": 7}'.
    #: A function is given the ranges of lines (from 0, end excluded) that are enough, or None if it takes all.
    advice: str | Callable[[Sequence[tuple[int, int]] | None], str] = ""
    #: Given the snapshots before and after a successful call, the state that the call itself brought about.
    #: None leaves the change the agent's own but unseen.
    settle: Callable[[Snapshot, Snapshot], Snapshot | None] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """One tool call. The rules add to what `shows` and `depends` declare."""

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    #: The conversation. The default is the guard's scope.
    scope: str | None = None
    #: The model reply that made the call. What other calls of that reply show does not validate this one.
    turn: str | None = None
    #: The host's id for the call, the same before and after an approval.
    id: str | None = None
    #: The MCP server, for rules that name one.
    server: str | None = None
    shows: Sequence[Shows] = ()
    depends: Sequence[Depends] = ()
    #: More things to lock, by name, with nothing to verify.
    locks: Sequence[str] = ()
    #: The integration keeps a copy of the files that the call writes over, so one that was never read need not be.
    copied: bool = False
    #: Turns a path argument into a resource, or into None to leave it out. The default is a plain `File`.
    locate: Callable[[str], Resource | None] | None = None
    #: Gives other scopes. Where this one has not read a thing, the call is held to the latest that they know of it.
    relatives: Callable[[], Sequence[str]] | None = None
    #: When the call was decided at the latest. What was shown after that does not validate it.
    arrived: float = field(default_factory=ordered_time)

    @property
    def name(self) -> str:
        """What the call is known by from its approval to its run, and while it is suspended."""
        return quoted(self.id) if self.id else fingerprint([self.tool, self.arguments])

    @property
    def verified(self) -> list[Depends]:
        """The dependencies that are locked and verified."""
        return [depends for depends in self.depends if depends.effect != "incidental"]

    @property
    def unverified(self) -> list[Resource]:
        """The things that the call shows, or may change in passing."""
        in_passing = [depends.resource for depends in self.depends if depends.effect == "incidental"]
        return [shows.resource for shows in self.shows] + in_passing


def fingerprint(value: object) -> str:
    """A digest of arguments, whatever their types."""
    try:
        return digest(canonical(value))
    except Misuse:
        return digest(repr(value).encode(errors="replace"))
