"""Keep and tell around one agent's calls. Hooks and frameworks both come through here."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from stateguard.adapter import TELL_THE_USER, refused
from stateguard.tools import ToolGuard
from stateguard_adapters.workspace.inventory import Cause
from stateguard_adapters.workspace.keeper import MOST_OWN, Change, Keeper


class Note(NamedTuple):
    """What is told after a call. Either text may be empty."""

    for_model: str = ""
    for_person: str = ""


class Cover:
    """One step: look, judge, keep. A step that has nothing to judge imports none of the code for that."""

    def __init__(
        self,
        guard: ToolGuard,
        known: Collection[str],
        *,
        conversation: str | None = None,
        turn: str | None = None,
        glimpsed: Collection[str] = (),
    ) -> None:
        self.keeper = Keeper(guard, known, conversation)
        self._turn, self._glimpsed = turn, glimpsed
        self._shown = ""

    def judge(self, changes: Sequence[Change], causes: Sequence[Cause], *, showing: bool = False) -> Callable[[], None]:
        """Find the losses among a look's changes. Call the result once the ledger has what the call is known to do.

        With `showing`, a `note` will reach the model with the result of this step.
        """
        for change in changes:
            if change.cause.kind == "edit" and change.old.foreign and not change.old.clean:
                change.new.inherit(change.old, None)
        changes = [change for change in changes if change.cause.kind != "edit"]
        if not changes and not self.keeper.inventory.stashed:
            return lambda: None
        from stateguard_adapters.workspace.judging import Judge

        judge = Judge(self.keeper, self._turn, self._glimpsed)
        judge.judge(changes, causes)
        return partial(self._attribute, changes, judge.lost, judge.returned, showing)

    def _attribute(self, changes: Sequence[Change], lost: set[str], returned: set[str], showing: bool) -> None:
        if lost or any(change.own and change.cause.kind in ("program", "check") for change in changes):
            from stateguard_adapters.workspace.attribution import Attribution

            attribution = Attribution(self.keeper, self._turn, self._glimpsed, showing=showing)
            attribution.enter(changes, lost, returned)
            self._shown = attribution.note

    def catch_up(self, paths: Collection[str]) -> None:
        """Bring the ledger up to date for these files, and those in these folders, before a call is verified."""
        waiting = [path for path, version in self.keeper.inventory.files.items() if version.unrecorded is not None]
        if wanted := within(waiting, paths):
            from stateguard_adapters.workspace.attribution import Attribution

            Attribution(self.keeper, self._turn, self._glimpsed, showing=False).catch_up(wanted)

    def unseen(self, paths: Iterable[str]) -> list[str]:
        """Those of the paths that hold someone else's work which the agent has not been shown."""
        files = self.keeper.inventory.files
        if not (foreign := [path for path in paths if path in files and files[path].foreign]):
            return []
        from stateguard_adapters.workspace.judging import Judge

        judge = Judge(self.keeper, self._turn, self._glimpsed)
        return [path for path in foreign if judge.is_unseen(path, files[path])]

    def keep(self, tool: str, destroys: Collection[str] = ()) -> None:
        """Make the copies. If one fails, refuse a call that is known to destroy that file, and warn of any other."""
        keeper = self.keeper
        keeper.keep()
        if endangered := self.unseen(within(keeper.failed, destroys)):
            path = endangered[0]
            reason = (
                f"it would destroy {path}, which you have not seen, and no copy could be kept ({keeper.unkept[path]})"
            )
            refusal = refused(tool, reason, code="copy_failed", advice=TELL_THE_USER)
            keeper.guard.referee.refuse(refusal, scope=keeper.guard.scope, tool=tool)
        if len(keeper.inventory.files) > MOST_OWN:
            read = [path for path in keeper.fresh if path in keeper.known]
            for path in set(read).difference(self.unseen(read)):
                keeper.inventory.files[path].seen = True
        files, said = keeper.inventory.files, keeper.inventory.said
        news = {path: why for path, why in keeper.unkept.items() if path in keeper.failed or path not in said}
        news = {path: why for path, why in news.items() if path not in files or self.unseen([path])}
        if news:
            from stateguard_adapters.fs import File
            from stateguard_adapters.workspace.wording import unkept

            said += [path for path in news if path not in keeper.failed]
            if (note := unkept(news)) not in keeper.inventory.notes:
                keeper.inventory.notes.append(note)
            uris = [File(path).uri for path in sorted(news)[:100]]
            keeper.guard.referee.note("unkept", "warning", scope=keeper.guard.scope, tool=tool, uris=uris)

    def note(self) -> Note:
        """Take all that waits to be told."""
        inventory = self.keeper.inventory
        notes, inventory.notes = [*inventory.notes, [self._shown, ""]], []
        return Note(*("\n\n".join(filter(None, texts)) for texts in zip(*notes, strict=True)))

    def save(self) -> None:
        """Store the inventory for the next step."""
        self.keeper.save()


def within(paths: Iterable[str], places: Collection[str]) -> list[str]:
    """The paths that are one of the places, or inside one."""
    if not (paths := list(paths)):
        return []
    exact = set(places)
    folders = tuple(os.path.join(place, "") for place in exact if os.path.isdir(place))
    return [path for path in paths if path in exact or path.startswith(folders)]
