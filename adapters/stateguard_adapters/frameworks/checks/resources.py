"""Check the files and other resources that a call names through its decorators or its rule, with a `ToolGuard`."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

from stateguard.tools import Call, Rules, Running, ToolGuard
from stateguard_adapters.frameworks.agent_tool import Arguments, FileTool
from stateguard_adapters.frameworks.check import Check, Outcome
from stateguard_adapters.frameworks.checks.failures import Evidence, reads_as_failure
from stateguard_adapters.frameworks.checks.touches import Touch, touches_of
from stateguard_adapters.frameworks.frame import Frame


def call_in(frame: Frame, tool: str, arguments: Arguments, **fields: Any) -> Call:
    """A call with the scope, turn, id and family of a frame."""
    fields.setdefault("id", frame.id)
    return Call(tool, arguments, scope=frame.scope, turn=frame.turn, relatives=frame.relatives(), **fields)


def without_rules(guard: ToolGuard) -> ToolGuard:
    """The guard for a call that is fully declared: a rule of the same name would count each write twice."""
    return guard.with_rules(Rules({**guard.rules.data, "rule": []}, guard.rules.path))


class ResourceCheck(Check):
    """Takes a call through the guard. A subclass says in `returned` how it went."""

    running: Running
    #: Whether the files may show that a call has failed although its reply does not say so.
    judges_by_files = True

    def __init__(self, guard: ToolGuard, call: Call) -> None:
        self.guard = guard
        self.call = call

    @cached_property
    def touches(self) -> list[Touch]:
        """Nothing if they cannot be worked out: the guard, or the tool, meets the same error and reports it."""
        try:
            return touches_of(self.guard.plan(self.call))
        except Exception:
            return []

    def admit(self) -> None:
        self._evidence = Evidence(self.touches if self.judges_by_files else ())
        self.running = self.guard.begin(self.call)

    def share_locks(self) -> None:
        self.running.share()

    def finish(self, error: BaseException | None) -> None:
        ok = False
        try:
            ok = error is None and self.running.ok and not self._evidence.shows_failure(self.running.text)
        finally:
            self.running.finish(ok=ok)

    def abandon(self) -> None:
        self.running.abandon()

    def pause(self) -> bool:
        self.abandon()
        self.bind()
        return True

    def precheck(self) -> None:
        with self.guard.dry_run() as guard:
            guard.begin(replace(self.call, shows=())).abandon()

    def bind(self) -> None:
        self.guard.bind(self.call)


class RuleCheck(ResourceCheck):
    """Checks a tool that has no decorators, and whose files a rule, a preset or its framework's package names."""

    def __init__(self, guard: ToolGuard, call: Call, file_tool: FileTool | None = None) -> None:
        super().__init__(guard, call)
        self._file_tool = file_tool

    def returned(self, result: Any, outcome: Outcome) -> None:
        rule = self.guard.rules.find(self.call.tool, self.call.server)
        is_a_read = rule and rule.get("shows")
        self.running.ok = outcome.ok and bool(is_a_read or not reads_as_failure(outcome.text))
        self.running.text = outcome.text
        if self._file_tool:
            self.running.ok = self.running.ok and self._file_tool.succeeded(result)
            self.running.lines = self._file_tool.lines(outcome.text or "")
