"""What `restore` and `undo` share: bring the history up to date, and put what they write on record like any call."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection, Iterator

from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.workspace.guarding.seen import known_files
from stateguard_adapters.workspace.guarding.workspace import Workspace
from stateguard_adapters.workspace.history import retention
from stateguard_adapters.workspace.history.copies import Kept
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import SOMEONE, Call, CallKind
from stateguard_adapters.workspace.history.scan import Look


@contextlib.contextmanager
def opened(rules: Rules) -> Iterator[History]:
    """The history, with what has been done by the calls whose end no hook has seen, as after an interrupt."""
    with contextlib.closing(History()) as history:
        with history:
            retention.take_in_earlier(history, Kept())
            calls = {call.scope: call for call in history.calls("open")}
        for scope, call in calls.items():
            guard = ToolGuard(rules, scope=scope)
            workspace = Workspace(guard, known_files(guard), conversation=call.conversation, turn=call.turn)
            with contextlib.closing(workspace):
                workspace.interrupted()
        yield history


def look_now(history: History, tops: Collection[str], paths: Collection[str]) -> Look:
    """Keep the present versions. They are kept whatever the rules say, as they are about to be replaced."""
    look = Look(history, Kept(), checking=True)
    with history:
        look.at_projects(tops)
        look.at_files([path for path in paths if not os.path.isdir(path) or os.path.islink(path)], urgent=True)
    return look


@contextlib.contextmanager
def recorded(history: History, kind: CallKind, tops: Collection[str], paths: Collection[str]) -> Iterator[Call]:
    """Make the block's changes a call of the person's, which can be undone. Hooks wait meanwhile."""
    failure: BaseException | None = None
    with history:
        look_now(history, tops, paths)  # a database may have been written to while the person decided
        call = Call("", "", "", kind, kind, time.time(), after=history.last_number(), tops=list(tops), is_open=False)
        history.save_call(call)
        try:
            yield call
        except BaseException as error:  # what has been written by now must stay on record
            failure = error
        look_now(history, tops, paths)
        for change in history.changes("number > ?", call.after):
            if change.path in paths or change.is_of_git or change.new.commit:
                change.author, change.call, change.carried = SOMEONE, call.number, True
                change.verdict = "replaced" if kind == "restore" and change.old.digest and not change.is_of_git else ""
                history.save(change)
    if failure:
        raise failure
