"""What an agent has seen of the work in files and in git.

The ledger has the files that it has read. Commits, and versions that it no longer holds, are marks in the history: one
`git log` names hundreds, and they would push those files out of the ledger.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from itertools import islice

from stateguard.tools import ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.workspace.authors.lines import Work
from stateguard_adapters.workspace.authors.others import Others
from stateguard_adapters.workspace.files.repository import name_in
from stateguard_adapters.workspace.history.git_state import GitState
from stateguard_adapters.workspace.history.model import Project, Version
from stateguard_adapters.workspace.history.versions import Versions, as_text

_MOST_COMMITS = 500
_MOST_FILES = 30


def known_files(guard: ToolGuard) -> dict[str, None]:
    """The real paths of the files in the guard's ledger."""
    uris = [uri for uri in guard.shown() if uri.startswith("file://")]
    return dict.fromkeys(uri[7:] if "%" not in uri and os.sep == "/" else File.from_uri(uri).path for uri in uris)


class Seen:
    """What one agent had seen when it made the calls of one turn."""

    def __init__(self, guard: ToolGuard, versions: Versions, turn: str | None) -> None:
        self.guard, self.versions, self._history, self.turn = guard, versions, versions.history, turn
        #: As the ledger was when this hook began.
        self.known = known_files(guard)

    def digests(self, path: str) -> tuple[str, str] | None:
        """The digests of a file as it was seen, and with the agent's own unseen changes. None if it was never read."""
        view = self.guard.belief(File(path), turn=self.turn) if path in self.known else None
        if not (view and view.seen and view.accepted) or view.blind:
            return None
        return view.seen.facets.get("content", ""), view.accepted.facets.get("content", "")

    def recall(self, wanted: str) -> bytes | None:
        """The content with a digest that the ledger has, if it is kept."""
        found = self.versions.copies.read(wanted) if wanted else b""
        return self.guard.referee.recall(self.guard.scope, wanted) if found is None else found

    def has_seen(self, path: str, version: Version, work: Work) -> bool:
        """Whether it was shown all of the work in a version."""
        if self.was_shown(version.digest):
            return True
        if (digests := self.digests(path)) is None or self.guard.has_read_only_part(File(path)):
            return False
        if digests[0] == version.digest:
            return True
        text = as_text(self.recall(digests[0]))
        return text is not None and not work.missing_from(text)

    def was_shown(self, name: str) -> bool:
        """Whether git's output has shown it a commit, by seven digits, or all the work in a version, by its digest."""
        return self._history.is_marked(self.guard.scope, "shown " + name, before=self.turn)

    def mark_shown(self, names: Iterable[str]) -> None:
        self._history.mark(self.guard.scope, ["shown " + name for name in names], self.turn)

    def learn_from_git(self, command: str, output: str, others: Others, projects: Iterable[Project]) -> None:
        """Note the commits that a command's output names, and the uncommitted work that it shows whole."""
        shown = {name[:7] for name in re.findall(r"\b[0-9a-f]{7,64}\b", output)[:_MOST_COMMITS]}
        printed = re.sub(rb"(?m)^[+-]", b"", output.encode(errors="replace"))
        for project in projects:
            if "stash show" in command and (stashes := GitState.load(self._history, project.state).stashes):
                numbers = map(int, re.findall(r"stash@\{(\d{1,4})\}", command) or [0])
                shown |= {stashes[number][0][:7] for number in numbers if number < len(stashes)}
            entries = self._history.entries(project.top).values() if "diff" in command else ()
            named = (entry for entry in entries if f" b/{name_in(project.top, entry.path)}\n" in output)
            for entry in islice(named, _MOST_FILES):
                work = others.work(project.top, entry.path, entry.version, project.head)
                if not (work.whole or work.missing_from(printed).lines):
                    shown.add(entry.version.digest)
        self.mark_shown(shown)

    def remember(self, wanted: str) -> None:
        """Note the digest of a content that it has seen, before the ledger moves on from that."""
        self._history.mark(self.guard.scope, [f"knew {wanted}"])

    def knew(self, wanted: str) -> bool:
        """Whether such a digest has been noted."""
        return self._history.is_marked(self.guard.scope, f"knew {wanted}")

    def wrote(self, path: str, version: Version) -> bool:
        """Whether a tool that only the ledger knows of, such as an MCP server's, has left this version."""
        if path not in self.known or not (view := self.guard.belief(File(path))) or not view.accepted:
            return False
        is_last = self.guard.written_at(File(path)) > view.moment.at
        return is_last and view.accepted.facets.get("content") == version.digest
