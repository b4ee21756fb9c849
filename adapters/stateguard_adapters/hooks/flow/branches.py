"""The branch that the agent last saw in each repository. A commit or a push relies on it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from stateguard import Change, Refusal
from stateguard.adapter import refused, visible
from stateguard_adapters.fs import File
from stateguard_adapters.workspace.repository import branch_of, head_file, top_of

_MOST = 50


class Branches:
    """`seen` has for each top folder the branch, the one before it, and the turn in which it was shown."""

    def __init__(self, seen: dict[str, list[Any]], turn: str | None) -> None:
        self._seen, self._turn = seen, turn

    def meet(self, folders: Iterable[str]) -> dict[str, str]:
        """The present branches. An agent is told the branch as it starts, so the first one counts as seen."""
        present = {top: branch_of(top) for top in _tops(folders)}
        for top, branch in present.items():
            self._seen.setdefault(top, [branch, branch, None])
        for top in list(self._seen)[:-_MOST]:
            del self._seen[top]
        return present

    def refusal(self, tool: str, folders: Iterable[str]) -> Refusal | None:
        """For a call that commits or pushes in these folders."""
        for top, now in self.meet(folders).items():
            latest, earlier, turn = self._seen[top]
            if now != (seen := earlier if turn is not None and turn == self._turn else latest):
                from stateguard_adapters.workspace.wording import shell_word

                return refused(
                    tool,
                    "the branch has changed since you saw it",
                    code="branch_changed",
                    changes=[Change(File(head_file(top)).uri, "changed")],
                    detail=f"{visible(top)} was on {_named(seen)}, and is now on {_named(now)}.",
                    reads=[f"Run `git -C {shell_word(top)} status`"],
                    advice="Once you have seen the result, decide again, and ask the user if it is not clear which "
                    "branch your work belongs on.",
                )
        return None

    def learn(self, before: Mapping[str, str], shown: Iterable[str], text: str) -> None:
        """After a command, which may have switched from the branches `before`, or named those of `shown` in `text`."""
        for top, was in before.items():
            if (now := branch_of(top)) != was:
                self._seen[top] = [now, now, None]
        for top, now in self.meet(shown).items():
            words = re.split(r"[\s'\"()#*+]+|\.\.\.", text.replace("refs/heads/", " "))
            if now != self._seen[top][0] and now in words:
                self._seen[top] = [now, self._seen[top][0], self._turn]


def _tops(folders: Iterable[str]) -> list[str]:
    return [top for folder in folders if (top := top_of(os.path.realpath(folder)))]


def _named(branch: str) -> str:
    return "no branch" if branch == "HEAD" else f"branch {visible(branch)}"
