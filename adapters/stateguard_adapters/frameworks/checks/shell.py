"""Around a shell tool, keep copies of what its command may destroy and tell what it did, as the hooks do."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stateguard import Unverifiable
from stateguard.adapter import TELL_THE_USER, refused, visible
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool, Arguments, Locate
from stateguard_adapters.frameworks.check import Check
from stateguard_adapters.frameworks.frame import Frame

if TYPE_CHECKING:
    from stateguard_adapters.workspace.guarding.workspace import Workspace
    from stateguard_adapters.workspace.history.model import CallKind

_NAMES = ("bash", "exec", "execute", "powershell", "sh", "shell", "terminal")
_ARGUMENTS = ("command", "commands", "cmd")
_FOLDERS = ("workdir", "cwd", "work_dir", "working_directory")
_QUEUE_SECONDS = 60


def shell_check(frame: Frame, tool: AgentTool, arguments: Arguments, locate: Locate | None) -> ShellCheck | None:
    """None unless this looks like a call of a shell tool. A wrong guess only costs copies."""
    given = next((arguments[name] for name in _ARGUMENTS if name in arguments), None)
    if isinstance(given, list | tuple) and all(isinstance(part, str) for part in given):
        given = "\n".join(given) if "commands" in arguments else shlex.join(given)
    words = tool.name.lower().replace("-", "_").split("_")
    if tool.remote or not isinstance(given, str) or not (set(_NAMES).intersection(words) or words[-1] in _ARGUMENTS):
        return None
    root = tool.folder() or (locate and getattr(locate("."), "path", None))
    inner = next((arguments[name] for name in _FOLDERS if isinstance(arguments.get(name), str)), "")
    return ShellCheck(frame.guard, frame.scope, frame.turn, tool.name, given, os.path.join(root or "", inner))


class ShellCheck(Check):
    """The model is told in a note, and the person through the `stateguard` logger."""

    def __init__(self, guard: ToolGuard, scope: str, turn: str | None, tool: str, command: str, folder: str) -> None:
        self._guard = guard.with_presets()
        self._guard.scope = scope
        self._turn, self._tool, self._command = turn, tool, command
        self._folder = os.path.abspath(folder)
        self._name = os.urandom(8).hex()

    def admit(self) -> None:
        """Keep what the command may destroy. Raises a `Refusal` if it is known to destroy what cannot be kept."""
        from stateguard_adapters.workspace.plans.footprint import footprint_of
        from stateguard_adapters.workspace.shell import analyse

        plan = analyse(self._command, self._folder)
        footprint = footprint_of(plan, self._folder, self._command)
        try:
            with self._workspace() as workspace:
                workspace.review_open_calls(lambda _: False)
                workspace.scan_before(footprint, is_shell=True)
                workspace.refuse_losses(self._tool, plan, footprint, advice=None)
                # Nothing else enters this command's writes into the ledger, so those that are understood count too.
                kind: CallKind = (
                    "program" if plan.opaque or footprint.targets else "check" if plan.checks else "command"
                )
                warning = workspace.open_call(self._name, self._tool, kind, footprint, self._command)
            if warning:
                _tell_person(warning)
        except Unverifiable as error:
            if error.code == "copy_failed":
                raise
            if footprint.destroys:
                reason = f"no copy could be kept ({error})"
                refusal = refused(self._tool, reason, code="copy_failed", advice=TELL_THE_USER)
                self._guard.referee.refuse(refusal, scope=self._guard.scope, tool=self._tool)
            _tell_person(f"stateguard could keep no copies before a {self._tool} call: {error}")

    def finish(self, error: BaseException | None) -> None:
        self._after(has_result=error is None)

    def abandon(self) -> None:
        self._after(has_result=False)

    def _after(self, *, has_result: bool) -> None:
        """Without a result to go with, the model's note waits for the next one."""
        try:
            with self._workspace() as workspace:
                workspace.scan_after(self._name, self._command)
                workspace.update_ledger(self._command, showing=has_result, now=True)  # no file tool would do it later
                note = workspace.take_notes()
                if note.for_model and not has_result:
                    workspace.history.leave_note(self._guard.scope, note.for_model)
        except Unverifiable as error:  # the command has run, and its result must get through
            _tell_person(f"stateguard could not compare the files after a {self._tool} call: {error}")
            return
        self.note = note.for_model
        if note.for_person:
            _tell_person(note.for_person)

    @contextlib.contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        from stateguard_adapters.workspace.guarding.workspace import Workspace, conversation_lock

        with (
            conversation_lock(self._guard, _QUEUE_SECONDS),
            contextlib.closing(Workspace(self._guard, turn=self._turn)) as workspace,
        ):
            yield workspace


def _tell_person(text: str) -> None:
    logging.getLogger("stateguard").warning("%s", visible(text, lines=True))
