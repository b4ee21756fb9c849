"""What `restore` and `undo` share: they bring the history up to date, and put what they write on record as a call."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Iterator

from stateguard.adapter import Copies
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.workspace.guarding.workspace import Workspace
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import SOMEONE, CallKind, CallRecord
from stateguard_adapters.workspace.history.scan import Scan


@contextlib.contextmanager
def opened(rules: Rules) -> Iterator[History]:
    """Open the history, and add what has been done by the calls whose end no hook has seen, as after an interrupt."""
    with contextlib.closing(History()) as history:
        for scope, call in {call.scope: call for call in history.calls("open")}.items():
            workspace = Workspace(ToolGuard(rules, scope=scope), conversation=call.conversation, turn=call.turn)
            with contextlib.closing(workspace):
                workspace.scan_interrupted()
        yield history


def scan_now(history: History, tops: Collection[str], paths: Collection[str]) -> Scan:
    """Keep the present versions. They are kept whatever the rules say, as they are about to be replaced."""
    scan = Scan(history, Copies(), repairing=True)
    with history:
        scan.check_projects(tops)
        scan.check_files([path for path in paths if not os.path.isdir(path) or os.path.islink(path)], urgent=True)
    return scan


@contextlib.contextmanager
def recorded(history: History, kind: CallKind, tops: Collection[str], paths: Collection[str]) -> Iterator[CallRecord]:
    """Make the block's changes a call of the person's, which can be undone. Hooks wait meanwhile."""
    failure: BaseException | None = None
    with history:
        scan_now(history, tops, paths)  # a database may have been written to while the person decided
        call = CallRecord(
            "", "", "", kind, kind, time.time(), after=history.last_number(), tops=list(tops), is_open=False
        )
        history.save_call(call)
        try:
            yield call
        except BaseException as error:  # what has been written by now must stay on record
            failure = error
        scan_now(history, tops, paths)
        for change in history.changes("number > ?", call.after):
            if change.path in paths or change.is_git_state or change.new.commit:
                change.author, change.call, change.carried = SOMEONE, call.number, True
                change.verdict = (
                    "replaced" if kind == "restore" and change.old.digest and not change.is_git_state else ""
                )
                history.save(change)
    if failure:
        raise failure
