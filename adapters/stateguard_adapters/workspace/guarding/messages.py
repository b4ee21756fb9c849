"""What the model and the person are told. A note says what is known, names files, and shows none of their content."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from stateguard.adapter import visible
from stateguard_adapters.workspace.files.repository import Commit
from stateguard_adapters.workspace.history.model import SOMEONE, UNPROVEN, CallRecord, Change, Version

_MOST_NAMED = 10
_LONGEST_SUBJECT = 72


class Note(NamedTuple):
    """What is told about a call. Either text may be empty."""

    for_model: str = ""
    for_person: str = ""


class Loss(NamedTuple):
    """Something that a call has discarded."""

    change: Change
    #: The call is known to have made the change, and the work is known not to be the agent's.
    is_certain: bool
    #: The agent had been shown the work.
    is_seen: bool
    #: What it is, if it is not a file.
    what: str
    #: Why there is no copy.
    reason: str


def shell_word(text: str) -> str:
    """A text as one word of a command. What a terminal would act on, or not show, is spelled in escapes."""
    if visible(text) == text and "\t" not in text:
        import shlex

        return shlex.quote(text)
    plain = range(0x20, 0x7F)
    return "$'" + "".join(chr(b) if b in plain and b not in b"'\\`" else f"\\x{b:02x}" for b in os.fsencode(text)) + "'"


def listed(items: Iterable[str], more: str = "") -> str:
    """Put the first few items each on a line of its own. `more` follows the count of the rest."""
    lines = [f"  {visible(item)}" for item in items]
    rest = [f"  and {len(lines) - _MOST_NAMED} more{more}"] if len(lines) > _MOST_NAMED else []
    return "\n".join(lines[:_MOST_NAMED] + rest)


def agent(conversation: str) -> str:
    """Name another agent, given its conversation."""
    name, _, session = conversation.partition(":")
    return f"another agent ({name}, session {session[:8]})" if session else f"another agent ({name[:40]})"


def by_whom(authors: Iterable[str]) -> str:
    """A remark that names the agents among the authors of some work."""
    agents = sorted(set(authors) - {SOMEONE, UNPROVEN})
    return f" (written by {' and '.join(map(agent, agents))})" if agents else ""


def commit(found: Commit) -> str:
    return f"the commit {found.hash[:10]} {found.subject[:_LONGEST_SUBJECT]}".rstrip()


def stash(message: str) -> str:
    return f'the stash "{message[:_LONGEST_SUBJECT]}"'


def why_no_copy(version: Version, keep_content: bool) -> str:
    """Say why there is no copy of a lost version."""
    return version.reason or ("it has expired, or was deleted" if keep_content else "keep_content is off")


def losses(call: CallRecord, lost: Sequence[Loss]) -> Note:
    """Tell what a call has discarded, and how to bring it back."""
    items = listed(map(_described, lost), ", which `stateguard restore --list` shows")
    tool, is_seen = visible(call.tool), all(loss.is_seen for loss in lost)
    if any(loss.is_certain for loss in lost):
        model = f"{tool} destroyed someone else's work{'' if is_seen else ', which you had not seen'}"
        person = f"the agent's {tool} call destroyed work that the agent had not {'written' if is_seen else 'seen'}"
    else:
        model = f"while {tool} ran, uncommitted work was discarded that may be someone else's"
        person = f"while the agent's {tool} call ran, uncommitted work was discarded that may be yours"
    model, person = f"stateguard note: {model}, in:\n{items}\n", f"stateguard: {person}, in:\n{items}"
    if not (kept := [loss for loss in lost if not loss.reason]):
        return Note(model + "Tell the user now.", person)
    if any(loss.what for loss in kept):
        command, remark = f"`stateguard undo {call.id}`", "That takes back the whole call."
    else:
        paths = [loss.change.path for loss in kept]
        paths = [os.path.commonpath(paths)] if len(paths) > _MOST_NAMED else paths
        command = f"`stateguard restore {' '.join(map(shell_word, paths))}`"
        remark = "With --merge, the agent's change stays too."
    order = f"A copy is kept. Tell the user now: they can bring it back with {command}. You may not run that yourself."
    return Note(model + order, f"{person}\nTo bring it back, run {command}. {remark}")


def unjudged(call: CallRecord) -> Note:
    """Tell that time ran out before all the changes of a call had been judged."""
    text = f"{visible(call.tool)} changed too many files to tell whether work was lost."
    text += f" `stateguard undo {call.id}` takes it back."
    return Note(f"stateguard note: {text} Tell the user now.", f"stateguard: {text}")


def _described(loss: Loss) -> str:
    name = f"{loss.change.top}: {loss.what}" if loss.what else loss.change.path
    return f"{name} (there is no copy: {loss.reason})" if loss.reason else name


def taken_away(call: CallRecord, paths: Mapping[str, bool]) -> str:
    """Tell an agent that another has taken its work out of these files. Each comes with whether git has the work."""
    in_git = " (git has it, in a stash or a commit)"
    items = listed(path + in_git if paths[path] else path for path in sorted(paths))
    return (
        f"stateguard note: {visible(agent(call.conversation))} has stashed or discarded your uncommitted changes to:\n"
        f"{items}\nRead them again before you go on or commit, and tell the user."
    )


def private_change(path: str) -> str:
    """Tell the model that a file for secrets has changed."""
    return (
        f"stateguard note: someone else has changed {visible(path)}. It may hold secrets, so the change is not shown."
    )


def unkept(reasons: Mapping[str, str]) -> Note:
    """Tell which paths have no copy, and why."""
    items = listed(f"{path}: {reason}" for path, reason in sorted(reasons.items()))
    text = f"no copy could be kept of this uncommitted work, so it cannot be restored if it is destroyed:\n{items}"
    return Note(f"stateguard note: {text}", f"stateguard: {text}")
