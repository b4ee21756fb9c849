"""Choose which files to scan around a call, beyond those that the scan of its projects covers."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from stateguard_adapters.workspace.authors.evidence import CommandTimes
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.projects import repository_of
from stateguard_adapters.workspace.files.rebuilt import Classifier
from stateguard_adapters.workspace.files.times import changed_at
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.listing import MOST_FILES, Listing
from stateguard_adapters.workspace.history.model import CallRecord
from stateguard_adapters.workspace.history.scan import Scan
from stateguard_adapters.workspace.plans.footprint import Footprint

_MOST_OUTPUTS_KEPT = 200
_LARGEST_OUTPUT_KEPT = 1 << 18


class CallScan:
    """Directs a scan for an agent that knows some files, and whose commands ran at some times."""

    def __init__(
        self, scan: Scan, history: History, classifier: Classifier, known: Collection[str], times: CommandTimes
    ) -> None:
        self._scan, self._history, self._classifier = scan, history, classifier
        self._known, self._times = known, times

    def before(self, footprint: Footprint, is_shell: bool) -> None:
        """Keep what a call may write or destroy, and for a command also the files that the agent knows."""
        paths = dict.fromkeys([*footprint.targets, *footprint.destroys])
        files = [path for path in paths if path and not os.path.isdir(path)]
        self._scan.check_files(self._worth_keeping(files, set(footprint.targets)), urgent=True)
        for folder in filter(os.path.isdir, [*footprint.destroys, *footprint.moves]):
            self._check_folder(folder)
        if is_shell:
            self._scan.check_files([*self._known, *self._worth_keeping(footprint.named)])

    def after(self, calls: Sequence[CallRecord]) -> None:
        """Scan wherever these calls may have changed something."""
        commands = [call for call in calls if not call.is_file_tool]
        self._scan.check_projects(top for call in commands for top in call.tops)
        self._scan.check_files(path for call in calls for path in call.targets if path)
        if commands:
            self._scan.check_files(self._known)
        for place in (place for call in commands for place in (*call.destroys, *call.moves, *call.named)):
            self._scan.check_files((entry.path for entry in self._history.entries_within(place)), named=False)
        for folder in (to for call in calls for to in call.moves.values() if os.path.isdir(to)):
            self._check_folder(folder)

    def _check_folder(self, folder: str) -> None:
        """Keep the files in a folder, as far as the scan of a project has not."""
        scan = self._scan
        project = scan.projects.get(self._top_around(folder) or folder)
        unkept = [entry.path for entry in self._history.entries_within(folder) if entry.version.reason]
        scan.check_files(unkept, named=False, urgent=True)
        if repository_of(folder) == folder:
            scan.check_projects([folder])
        elif not project or project.trouble or kinds.is_within(folder, project.skipped):
            listing = Listing(project.top if project else os.path.dirname(folder))
            listing.walk(folder, outputs=True)
            scan.check_projects(listing.nested)
            files = self._worth_keeping(listing.by_worth(listing.files))
            scan.check_files(files[:MOST_FILES], named=False, urgent=True)
            if len(files) > MOST_FILES or (not listing.complete and len(files) > _MOST_OUTPUTS_KEPT):
                scan.unkept[folder] = f"it has more than {MOST_FILES} files"

    def _worth_keeping(self, paths: Sequence[str], written: Collection[str] = ()) -> list[str]:
        """Leave out what tools rebuild, but for a little that the agent did not build, in case it is only named so."""
        outputs = self._classifier.outputs([(self._top_around(path), path) for path in paths if path not in written])
        small = [p for p in paths if p in outputs and os.path.isfile(p) and os.path.getsize(p) < _LARGEST_OUTPUT_KEPT]
        doubtful = [path for path in small if not kinds.is_scratch(path) and changed_at(path) not in self._times]
        return [path for path in paths if path not in outputs] + doubtful[:_MOST_OUTPUTS_KEPT]

    def _top_around(self, path: str) -> str:
        """The innermost of the scanned projects that a path lies in. It is empty if there is none."""
        return max((top for top in self._scan.projects if path.startswith(top + os.sep)), key=len, default="")
