"""Choose what to look at around a call, beyond what the look at its projects covers."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from stateguard_adapters.workspace.authors.evidence import Runs
from stateguard_adapters.workspace.authors.versions import Versions
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.history.listing import MOST_FILES, Listing, repository_of
from stateguard_adapters.workspace.history.model import Call
from stateguard_adapters.workspace.history.scan import Look, changed_at
from stateguard_adapters.workspace.plans.footprint import Reach

_MOST_OUTPUTS_KEPT = 200
_LARGEST_OUTPUT_KEPT = 1 << 18


class Keeper:
    """`known` are the files in the ledger of the conversation's agent."""

    def __init__(self, look: Look, versions: Versions, conversation: str, known: Collection[str]) -> None:
        self.look, self._versions, self._history = look, versions, versions.history
        self._me, self._known = conversation, known

    def after(self, calls: Sequence[Call]) -> None:
        """Look wherever these calls may have changed something."""
        shells = [call for call in calls if call.kind not in ("tool", "edit")]
        self.look.at_projects(top for call in shells for top in call.tops)
        self.look.at_files(path for call in calls for path in call.targets if path)
        if shells:
            places = [place for call in shells for place in (*call.destroys, *call.moves, *call.named)]
            self.look.at_files(self._known)
            self.look.at_files((e.path for place in places for e in self._history.entries_within(place)), named=False)
        for folder in (to for call in calls for to in call.moves.values() if os.path.isdir(to)):
            self._into(folder)

    def before(self, reach: Reach, is_shell: bool) -> None:
        """Keep what a call may write or destroy, and for a command also the files that the agent knows."""
        files = [path for path in dict.fromkeys([*reach.targets, *reach.destroys]) if path and not os.path.isdir(path)]
        self.look.at_files(self._worth_keeping(files, reach.targets), urgent=True)
        for folder in filter(os.path.isdir, [*reach.destroys, *reach.moves]):
            self._into(folder)
        if is_shell:
            self.look.at_files([*self._known, *self._worth_keeping(reach.named, ())])

    def _into(self, folder: str) -> None:
        """Keep the files in a folder, as far as the look at a project has not."""
        projects = [project for project in self.look.projects.values() if folder.startswith(project.top + os.sep)]
        project = max(projects, key=lambda project: len(project.top), default=self.look.projects.get(folder))
        listed = [entry.path for entry in self._history.entries_within(folder) if entry.version.reason]
        self.look.at_files(listed, named=False, urgent=True)
        if repository_of(folder) == folder:
            self.look.at_projects([folder])
        elif not project or project.trouble or kinds.is_within(folder, project.skipped):
            listing = Listing(project.top if project else os.path.dirname(folder))
            listing.walk(folder, outputs=True)
            self.look.at_projects(listing.nested)
            files = self._worth_keeping(listing.by_worth(listing.files), ())
            self.look.at_files(files[:MOST_FILES], named=False, urgent=True)
            if len(files) > MOST_FILES or (not listing.complete and len(files) > _MOST_OUTPUTS_KEPT):
                self.look.unkept[folder] = f"it has more than {MOST_FILES} files"

    def _worth_keeping(self, paths: Sequence[str], written: Collection[str]) -> list[str]:
        """Of what tools rebuild, only a little that the agent did not build itself, in case it is misnamed."""
        tops = sorted(self.look.projects, key=len, reverse=True)
        top_of = {path: next((top for top in tops if path.startswith(top + os.sep)), "") for path in paths}
        outputs = self._versions.outputs([(top_of[path], path) for path in paths if path not in written])
        runs = Runs(self._history, self._me)
        small = [p for p in paths if p in outputs and os.path.isfile(p) and os.path.getsize(p) < _LARGEST_OUTPUT_KEPT]
        others = [path for path in small if not kinds.is_scratch(path) and changed_at(path) not in runs]
        return [path for path in paths if path not in outputs] + others[:_MOST_OUTPUTS_KEPT]
