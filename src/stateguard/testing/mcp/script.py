"""The test's side of a scripted server: change it, set cues, and see what it was asked."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypedDict, Unpack

from stateguard.core.errors import Misuse
from stateguard.testing.findings import NeverFired
from stateguard.testing.mcp.gate import PORT_FILE
from stateguard.testing.mcp.journal import FILE, Journal
from stateguard.testing.mcp.model import START, Model

#: The files in a server's folder that change while it serves.
OWN_FILES = (FILE, PORT_FILE)
_LAUNCHER = """\
import os
import sys

sys.path.append({packages!a})
from stateguard.testing.mcp.process import Connection

Connection(os.path.dirname(os.path.abspath(__file__))).serve()
"""


class Settings(TypedDict, total=False):
    name: str
    version: str
    instructions: str | None
    page_size: int | None
    clock: bool
    era: Literal["legacy", "modern"] | None


class ToolCall(NamedTuple):
    """A tool call that ran."""

    tool: str
    arguments: dict[str, Any]


class Request(NamedTuple):
    """A request that reached the server."""

    method: str
    params: dict[str, Any]


class _Changes:
    """The changes that can be made now or on cue. Each returns `self`, so that they chain."""

    def _submit(self, *change: Any) -> Self:
        raise NotImplementedError

    def set_record(self, id: str, value: Any) -> Self:
        """Create or replace a record. The value is any JSON."""
        if not isinstance(id, str):
            raise Misuse(f"a record's id is a string, not {id!r}")
        return self._submit("set", "records", id, value)

    def remove_record(self, id: str) -> Self:
        return self._submit("remove", "records", id)

    def set_tool(self, name: str, /, **fields: Any) -> Self:
        """Add a tool, or replace top-level fields of its raw definition. `None` removes a field."""
        return self._submit("merge", "tools", name, fields)

    def remove_tool(self, name: str) -> Self:
        return self._submit("remove", "tools", name)

    def set_prompt(self, name: str, /, **fields: Any) -> Self:
        """Like `set_tool`, for a prompt."""
        return self._submit("merge", "prompts", name, fields)

    def remove_prompt(self, name: str) -> Self:
        return self._submit("remove", "prompts", name)

    def set_template(self, name: str, /, **fields: Any) -> Self:
        """Like `set_tool`, for a resource template."""
        return self._submit("merge", "templates", name, fields)

    def remove_template(self, name: str) -> Self:
        return self._submit("remove", "templates", name)

    def set_reply(self, tool: str, reply: str | dict[str, Any] | None) -> Self:
        """Fix what a tool answers: a text, or a raw result. `None` brings back its usual answer."""
        return self._submit("set", "replies", tool, reply)

    def configure(self, **settings: Unpack[Settings]) -> Self:
        """Set `name`, `version`, `instructions`, `page_size`, `clock` or `era`."""
        if unknown := sorted(settings.keys() - Settings.__annotations__.keys()):
            raise Misuse(f"unknown setting {unknown[0]!r}; the settings are {', '.join(Settings.__annotations__)}")
        if settings.get("era") not in (None, "legacy", "modern"):
            raise Misuse(f"era is 'legacy', 'modern' or None for both, not {settings['era']!r}")
        if (size := settings.get("page_size")) is not None and (not isinstance(size, int) or size < 1):
            raise Misuse(f"page_size is a positive whole number, or None for one page, not {size!r}")
        for name, value in settings.items():
            self._submit("set", "settings", name, value)
        return self

    def announce(self, kind: Literal["tools", "prompts", "resources"] = "tools") -> Self:
        """Tell connected clients that a list changed. Without this, changes are silent."""
        if kind not in ("tools", "prompts", "resources"):
            raise Misuse(f"announce 'tools', 'prompts' or 'resources', not {kind!r}")
        return self._submit("announce", kind)


class Cue(_Changes):
    """A moment to come. The changes made through it wait for that moment, and happen once."""

    def __init__(self, journal: Journal, when: str, request: str, nth: int) -> None:
        if not isinstance(nth, int) or nth < 1:
            raise Misuse(f"nth counts from 1, not {nth!r}")
        self._journal = journal
        self._cue = {"when": when, "request": request, "nth": nth}

    def _submit(self, *change: Any) -> Self:
        self._journal.append({"cue": self._cue, "change": change})
        return self

    def delay(self, seconds: float) -> Self:
        """Hold back the reply, or the start. The request takes effect at once, and later ones are served."""
        return self._submit("delay", float(seconds))

    def crash(self) -> Self:
        """Exit with status 1 and no reply."""
        return self._submit("crash")


class ScriptedServer(_Changes):
    """An MCP server over stdio whose tools and records change on cue.

    Give `command` to a client or a proxy. All processes started from it share the state in `folder`, which
    outlives them. As a context manager, it ends with `assert_fired`.
    """

    def __init__(
        self, folder: str | os.PathLike[str], records: dict[str, Any] | None = None, **settings: Unpack[Settings]
    ) -> None:
        self._launcher = Path(folder).absolute() / "server.py"
        self._launcher.parent.mkdir(parents=True, exist_ok=True)
        source = _LAUNCHER.format(packages=str(Path(__file__).parents[3]))
        if not self._launcher.exists():
            self._launcher.write_text(source, "utf-8")
        elif "stateguard.testing" not in self._launcher.read_text(errors="replace"):
            raise Misuse(f"{self._launcher} is some other file; give the scripted server a folder of its own")
        self._journal = Journal(str(self._launcher.parent))
        self._model = Model()
        self._lock = threading.Lock()
        self._requests: list[Request] = []
        self._calls: list[ToolCall] = []
        self._starts = 0
        _made.add(self)
        self.configure(**settings)
        for id, value in (records or {}).items():
            self.set_record(id, value)

    @property
    def command(self) -> list[str]:
        """The interpreter and the entry script."""
        return [sys.executable, str(self._launcher)]

    def before(self, request: str, nth: int = 1) -> Cue:
        """Just before the nth such request from now is served. `request` is a method or the name of a tool."""
        return Cue(self._journal, "before", request, nth)

    def after(self, request: str, nth: int = 1) -> Cue:
        """Once the reply to the nth such request from now is settled, and before any other request."""
        return Cue(self._journal, "after", request, nth)

    def at_start(self, nth: int = 1) -> Cue:
        """When the nth server process from now starts."""
        return Cue(self._journal, "before", START, nth)

    @property
    def records(self) -> dict[str, Any]:
        """The records as they are now."""
        return dict(self._catch_up().tables["records"])

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls that ran, in order, in all processes."""
        self._catch_up()
        return list(self._calls)

    @property
    def requests(self) -> list[Request]:
        """Every request that arrived, in order, served or not."""
        self._catch_up()
        return list(self._requests)

    @property
    def starts(self) -> int:
        """How many server processes have started."""
        self._catch_up()
        return self._starts

    def assert_fired(self) -> None:
        """Raise `NeverFired` if a cue is still waiting."""
        __tracebackhide__ = True
        if waiting := dict.fromkeys(map(_describe, self._catch_up().cues)):
            raise NeverFired("\n".join(waiting))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self.assert_fired()

    def _submit(self, *change: Any) -> Self:
        self._journal.append({"change": change})
        return self

    def _catch_up(self) -> Model:
        with self._lock:
            for entry in self._journal.unread():
                ran = self._model.apply(entry).ran
                if entry.get("method") == START:
                    self._starts += 1
                elif "method" in entry:
                    self._requests.append(Request(entry["method"], entry["params"]))
                if ran:
                    self._calls.append(ToolCall(entry["params"]["name"], entry["params"].get("arguments") or {}))
        return self._model


_made: weakref.WeakSet[ScriptedServer] = weakref.WeakSet()


def live_servers() -> list[ScriptedServer]:
    """Those made in this process that are still in use."""
    return [server for server in _made if server._launcher.exists()]


def _describe(waiting: dict[str, Any]) -> str:
    cue = waiting["cue"]
    moment = "at start" if cue["request"] == START else f"{cue['when']} {cue['request']}"
    return f"the cue {moment} number {cue['nth']} never fired: only {cue['nth'] - waiting['left']} happened"
