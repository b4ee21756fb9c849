"""One tool call of a framework, guarded once: by its decorators if it has any, or else by its rule."""

from __future__ import annotations

import functools
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from stateguard import Misuse, Resource
from stateguard.adapter import off_loop
from stateguard.tools import Call, Depends, Rules, ToolGuard
from stateguard_adapters.frameworks.declarations import Arguments, declared_on, plain, reads_as_failure
from stateguard_adapters.frameworks.frame import Frame, Guarded, entered, without_rules
from stateguard_adapters.fs import File

T = TypeVar("T")
Locate = Callable[[str], Resource | None]
Root = str | os.PathLike[str] | None


class Outcome(NamedTuple):
    """What a framework says of a call that returned."""

    ok: bool
    text: str | None


@dataclass(frozen=True)
class FileTool:
    """A call of one of a framework's own file tools, as its preset knows it."""

    preset: str
    name: str
    locate: Locate
    #: Replaces the arguments of the same names.
    arguments: Arguments = field(default_factory=dict)
    #: The lines that a reply holds, where it says so: a tool may cut a read short.
    lines: Callable[[str], slice | None] = lambda reply: None
    succeeded: Callable[[Any], bool] = lambda result: True


@functools.cache
def preset(name: str) -> Rules:
    """The rules that ship for a framework's file tools."""
    return Rules.preset(Path(__file__).parent.parent / "presets" / f"{name}.toml")


def beneath(root: Root) -> Locate | None:
    """Find relative paths in a folder, in place of the working folder."""
    if root is None:
        return None
    if not isinstance(root, str | os.PathLike):
        raise Misuse(f"root must be the path of a folder, not {root!r}")
    folder = os.path.abspath(root)
    return lambda path: File(os.path.join(folder, os.path.expanduser(path)))


def shows_files(guard: ToolGuard, tool: str, functions: Iterable[object], server: str | None) -> bool:
    """Whether calling this tool can clear a refusal."""
    if found := declared_on(functions):
        return bool(found[1].shows)
    return bool((rule := guard.rules.find(tool, server)) and rule.get("shows"))


class Invocation:
    """`functions` are the Python callables that may be behind the tool. `depends` describes a call outright."""

    def __init__(
        self,
        frame: Frame,
        arguments: Arguments,
        *,
        functions: Iterable[object] = (),
        server: str | None = None,
        locate: Locate | None = None,
        file_tool: FileTool | None = None,
        depends: Sequence[Depends] = (),
    ) -> None:
        self._frame = frame
        self._arguments = arguments
        self._declared = declared_on(functions)
        self._file_tool = file_tool
        self._guard = without_rules(frame.guard) if depends else frame.guard
        name = frame.tool or ""
        if file_tool:
            self._guard = frame.guard.with_presets(preset(file_tool.preset))
            name, locate, arguments = file_tool.name, file_tool.locate, {**arguments, **file_tool.arguments}
        rule = self._guard.rules.find(name, server)
        self._reads = bool(rule and rule.get("shows"))
        self._call: Call | None = None
        ruled = self._reads or (rule and any("file" in item for item in rule.get("depends", ())))
        if depends or (ruled and not self._declared):
            self._call = Call(
                name,
                plain(dict(arguments)),
                scope=frame.scope,
                turn=frame.turn,
                id=frame.id,
                server=server,
                depends=depends,
                locate=locate,
            )

    def run(self, body: Callable[[], T], outcome: Callable[[T], Outcome]) -> T:
        """Run the tool, or raise a `Refusal`."""
        if self._call is None:
            with entered(self._frame):
                return body()
        with Guarded(self._frame, self._guard, self._call, None) as guarded:
            self._report(guarded, result := body(), outcome(result))
        return result

    async def arun(self, body: Callable[[], Awaitable[T]], outcome: Callable[[T], Outcome]) -> T:
        """The async twin of `run`."""
        if self._call is None:
            with entered(self._frame):
                return await body()
        async with Guarded(self._frame, self._guard, self._call, None) as guarded:
            self._report(guarded, result := await body(), outcome(result))
        return result

    def bind(self, context: object) -> None:
        """Tie the call to the present state. `context` is what the framework passes to tools that ask for it."""
        frame = self._frame
        if self._call:
            self._guard.bind(self._call)
        elif self._declared and self._declared[1].depends:
            function, declared = self._declared
            try:
                needed = declared.foresee(function, self._arguments, context)
            except Exception as error:
                # The model's arguments are not validated yet, and a mistake in them must not end the run.
                cause = type(error).__name__
                frame.guard.referee.note("unbound", "warning", scope=frame.scope, tool=frame.tool, code=cause)
                return
            call = Call(frame.tool or "", scope=frame.scope, turn=frame.turn, id=frame.id, depends=needed)
            without_rules(frame.guard).bind(call)

    async def abind(self, context: object) -> None:
        """`bind`, off the event loop."""
        if self._call or self._declared:
            await off_loop(lambda: self.bind(context))

    def _report(self, guarded: Guarded, result: object, outcome: Outcome) -> None:
        running = guarded.running
        running.ok = outcome.ok and (self._reads or not reads_as_failure(outcome.text))
        running.text = outcome.text
        if self._file_tool:
            running.ok = running.ok and self._file_tool.succeeded(result)
            running.lines = self._file_tool.lines(outcome.text or "")
