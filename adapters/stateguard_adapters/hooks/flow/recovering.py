"""Put recovery under a conversation's hooks: say which files to look at, and which calls may have changed them."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from itertools import islice

from stateguard.tools import ToolGuard
from stateguard_adapters.hooks.flow.jobs import Job, Jobs, deadline
from stateguard_adapters.workspace.access import WRITES, Plan
from stateguard_adapters.workspace.cover import Cover
from stateguard_adapters.workspace.inventory import Cause, is_disposable, named_paths
from stateguard_adapters.workspace.repository import top_of

_MOST_IN_FOLDER = 1000
_MOST_FOLDERS = 4


class Reach:
    """What a call may touch, as real paths, from its plan before that is narrowed. A file tool has no `command`."""

    def __init__(self, plan: Plan, folder: str, command: str | None) -> None:
        changing = [access for access in plan.accesses if access.effect not in ("read", "use")]
        #: The files that it is known to write, and the files and folders whose content it is known to destroy.
        self.targets = list({_real(path): None for a in changing for path in (a.path, a.to) if path})
        self.destroys = [_real(a.to or a.path) for a in changing if a.effect in WRITES and a.effect != "edit"]
        self.destroys += plan.discards
        self.moves = {_real(access.path): _real(access.to) for access in changing if access.to}
        self.named = list(self.targets)
        self.folders: list[str] = []
        if command is None:
            return
        places = list(dict.fromkeys([folder, *plan.folders]))[:_MOST_FOLDERS]
        run = {_real(access.path) for access in plan.accesses if access.effect == "use"}
        named = [path for place in places for path in named_paths(command, place)]
        self.named += [path for path in named if path not in run and os.path.isfile(path) and not is_disposable(path)]
        for access in changing:
            if access.effect == "delete" and os.path.isdir(access.path) and not top_of(path := _real(access.path)):
                self.named += islice(_files_in(path), _MOST_IN_FOLDER)
        inside = [path for path in named + self.targets if os.path.isdir(path)]
        self.folders = list(dict.fromkeys(filter(None, map(top_of, [*map(_real, places), *inside]))))


class Recovering:
    """One hook's share of recovery."""

    def __init__(
        self,
        guard: ToolGuard,
        jobs: Jobs,
        known: Collection[str],
        conversation: str,
        turn: str | None,
        glimpsed: Collection[str],
    ) -> None:
        self.cover = Cover(guard, known, conversation=conversation, turn=turn, glimpsed=glimpsed)
        self._jobs, self._glimpsed = jobs, glimpsed

    def before(self, reach: Reach, *, is_shell: bool) -> None:
        """Look before a call: what changed since the last look is not that call's doing."""
        self._look(self._causes(), reach.folders, reach.named, whole=is_shell or bool(self._jobs.running))()

    def after(
        self, call: str, since: float | None, command: str, *, ends: bool, showing: bool = True
    ) -> Callable[[], None]:
        """Look after a call. Call the result once the ledger has what the call is known to have done."""
        causes = self._causes(but=call)
        job = self._jobs.running.get(call)
        if job:
            causes.insert(0, own := _cause(call, job, since, None, command))
            if ends:
                self.cover.keeper.ran(own)
        whole = not job or len(causes) > 1 or job.get("kind") not in ("tool", "edit")
        return self._look(causes, (), job.get("targets", ()) if job else (), whole=whole, showing=showing)

    def approved(self, call: str) -> None:
        """Look again once the person has approved a command, and keep what was saved meanwhile."""
        self._look(self._causes(but=call), (), self._jobs.running.get(call, {}).get("targets", ()), whole=True)()
        self.cover.keep("Bash")

    def _causes(self, but: str | None = None) -> list[Cause]:
        running = self._jobs.running
        return [_cause(call, job, job["since"], deadline(job), "") for call, job in running.items() if call != but]

    def _look(
        self, causes: list[Cause], tops: Collection[str], named: Collection[str], *, whole: bool, showing: bool = False
    ) -> Callable[[], None]:
        keeper = self.cover.keeper
        if whole:
            tops = [*tops, *(top for job in self._jobs.running.values() for top in job.get("folders", ()))]
            changes = keeper.look(causes, tops, named, self._jobs.outputs)
            for cause in causes:
                if cause.until and self._jobs.running[cause.call]["background"]:
                    keeper.ran(cause)
        else:
            changes = keeper.look_at(named, causes, self._glimpsed)
        return self.cover.judge(changes, causes, showing=showing)


def _cause(call: str, job: Job, since: float | None, until: float | None, command: str) -> Cause:
    return Cause(
        job.get("tool", "a command"),
        call,
        job.get("kind", "program"),
        job.get("admitted") or job["began"],
        since=since,
        until=until,
        targets=job.get("targets", ()),
        moves=job.get("moves"),
        command=command,
    )


def _real(path: str) -> str:
    try:
        return os.path.realpath(path)
    except ValueError:  # the tool rejects it too
        return ""


def _files_in(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git" and not is_disposable(name)]
        yield from (os.path.join(parent, name) for name in names if not is_disposable(name))
