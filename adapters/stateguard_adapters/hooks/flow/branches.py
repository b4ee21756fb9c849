"""The branch that a repository is on, as a resource. A commit, a merge or a push relies on the one last seen."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from stateguard import Change, Refusal, Snapshot
from stateguard.adapter import digest, quoted, refused, visible
from stateguard.tools import ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.fs.git import top_of
from stateguard_adapters.workspace.files.repository import branch_of, git_folders
from stateguard_adapters.workspace.guarding.messages import shell_word


class Branch:
    """The checked-out branch. Its snapshot has the name as a hint, so a refusal can give it with no content kept."""

    def __init__(self, top: str) -> None:
        self.top, self.uri = top, "branch://" + quoted(top)

    def snapshot(self) -> Snapshot:
        name = branch_of(self.top)
        return Snapshot(self.uri, {"branch": digest(os.fsencode(name))}, hints={"name": name})


def present(guard: ToolGuard, folders: Iterable[str]) -> dict[str, str]:
    """The branch of each folder's repository. An agent is told that as it starts, so the first one counts as seen."""
    names = {}
    for branch in _branches(folders):
        names[branch.top] = (now := branch.snapshot()).hints["name"]
        if guard.belief(branch) is None:
            guard.accept(branch, now)
    return names


def refusal(guard: ToolGuard, tool: str, folders: Iterable[str], turn: str | None) -> Refusal | None:
    """The refusal for a call that relies on the branch in these folders, if one is not as the agent last saw it."""
    for top, now in present(guard, folders).items():
        view = guard.belief(Branch(top), turn=turn)
        if now != (seen := view.seen.hints["name"] if view and view.seen else ""):
            return refused(
                tool,
                "the branch has changed since you saw it",
                code="branch_changed",
                changes=[Change(File(os.path.join(git_folders(top)[0], "HEAD")).uri, "changed")],
                detail=f"{visible(top)} was on {_named(seen)}, and is now on {_named(now)}.",
                reads=[f"Run `git -C {shell_word(top)} status`"],
                advice="Once you have seen the result, decide again, and ask the user if it is not clear which "
                "branch your work belongs on.",
            )
    return None


def learn(guard: ToolGuard, before: Mapping[str, str], shown: Iterable[str], text: str, turn: str | None) -> None:
    """Record the switches that a command made from the branches `before`, and those of `shown` that `text` names."""
    for top, was in before.items():
        if (now := Branch(top).snapshot()).hints["name"] != was:
            guard.accept(Branch(top), now)
    for branch in _branches(shown):
        words = re.split(r"[\s'\"()#*+]+|\.\.\.", text.replace("refs/heads/", " "))
        if (now := branch.snapshot()).hints["name"] in words:
            guard.show(branch, now, turn=turn)


def _branches(folders: Iterable[str]) -> list[Branch]:
    return [Branch(top) for top in {top_of(os.path.realpath(folder)): None for folder in folders} if top]


def _named(branch: str) -> str:
    return {"HEAD": "no branch", "": "another branch"}.get(branch, f"branch {visible(branch)}")
