"""Rerun a function with a change made at each moment in turn."""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypedDict, Unpack

from stateguard.core.errors import Misuse
from stateguard.testing.exploring import report
from stateguard.testing.exploring.folder import Contents, Folder, FolderEntry
from stateguard.testing.exploring.judging import Standard, windows_in
from stateguard.testing.exploring.servers import Servers
from stateguard.testing.exploring.trial import Trial, summarize
from stateguard.testing.findings import Exploration, NeverFired, Outcome, RaceFound
from stateguard.testing.mutations import Mutation
from stateguard.testing.outsider import Change, Outsider, name_of
from stateguard.testing.tracing import hooks, statements
from stateguard.testing.tracing.operations import Operation, locate

_REPEATS = 10


class Options(TypedDict, total=False):
    """The options of `Race.explore`."""

    invariant: Callable[[Outcome], object]
    refusals: type[Exception] | tuple[type[Exception], ...]
    setup: Callable[[], object]
    ignore: Iterable[str]
    replay: int


class Explorer:
    """One search. It listens to the function's operations, and hands each to the run that is under way."""

    def __init__(self, folder: str, change: Change, **options: Unpack[Options]) -> None:
        if unknown := sorted(options.keys() - Options.__annotations__.keys()):
            raise Misuse(f"unknown option {unknown[0]!r}; the options are {', '.join(Options.__annotations__)}")
        self._servers = Servers()
        self._folder = Folder(folder, options.get("ignore", ()), self._servers.folders)
        self._change, self._name = change, name_of(change)
        self._invariant, self._setup = options.get("invariant"), options.get("setup")
        self._refusals = options.get("refusals", ())
        self._replay = options.get("replay")
        if any(map(inspect.iscoroutinefunction, (self._invariant, self._setup))):
            raise Misuse("invariant and setup are plain functions, not async ones")
        if isinstance(change, Mutation):
            changed = change.path.parent if change.name == "swap_parent" else change.path
            if (path := locate(changed)) == folder or not self._folder.holds(path):
                raise Misuse(f"{self._name} changes {path}, but only what is beneath {folder} can be put back")
        self._running: Trial | None = None
        self._initial: Contents = {}
        self._found: Exploration | None = None
        self._unseen: dict[str, None] = {}
        self._connections: dict[int, Any] = {}

    def run(self, function: Callable[[], object]) -> Exploration:
        __tracebackhide__ = True
        with self._trials() as trials:
            for trial in trials:
                with self._watching(trial):
                    trial.outcome = Outcome(function())
                if inspect.isawaitable(result := trial.outcome.result):
                    getattr(result, "close", lambda: None)()
                    raise Misuse("this function is async: use `await race.aexplore(...)`")
        return self._result()

    async def arun(self, function: Callable[[], Awaitable[object]]) -> Exploration:
        __tracebackhide__ = True
        with self._trials() as trials:
            for trial in trials:
                with self._watching(trial):
                    result: object = function()
                    trial.coroutine = result if inspect.iscoroutine(result) else None
                    trial.outcome = Outcome(await result if inspect.isawaitable(result) else result)
        return self._result()

    def _result(self) -> Exploration:
        assert self._found
        if self._unseen:
            warnings.warn("no race was found, but" + report.unseen(self._unseen, " the"), RuntimeWarning, stacklevel=4)
        return self._found

    def wants(self, operation: Operation) -> bool:
        if self._running is None:
            return False
        if operation.kind == "launch" and not self._servers.is_one(operation.command):
            self.miss(f"what the process `{operation.command}` does")
        if self._folder.concerns(operation):
            if operation.connection:
                self._connections[id(operation.connection)] = operation.connection
            return True
        if operation.paths == (":memory:",) and operation.kind == "sql":
            self.miss("a SQLite database in memory")
        elif (operation.writes or operation.kind == "sql") and self._folder.is_outside(operation.paths[-1]):
            self.miss(f"{operation.paths[-1]}, which is outside the folder")
        return False

    def miss(self, what: str) -> None:
        if self._running:
            self._unseen[what] = None

    def _reach_server(self, side: hooks.Side, operation: Operation) -> None:
        trial = self._running
        if trial and (trial.outsider is None or trial.outsider.done):  # otherwise it may be the change's own call
            trial.reach(side, operation)

    def reach(self, side: hooks.Side, operation: Operation) -> None:
        if trial := self._running:
            trial.reach(side, operation)

    @contextmanager
    def _trials(self) -> Iterator[Iterator[Trial]]:
        __tracebackhide__ = True
        self._initial = self._folder.read()
        hooks.listen(self)
        try:
            with self._servers.gated(self._reach_server):
                yield self._search()
        finally:
            hooks.stop(self)
            if self._replay is None:
                self._restore()

    @contextmanager
    def _watching(self, trial: Trial) -> Iterator[None]:
        self._running = trial
        if not hooks.profiles_this_thread():
            self.miss("SQLite statements and the methods of open files, since another profiler is running")
        try:
            yield
        except Exception as error:
            trial.outcome = Outcome(error=error)
        except SystemExit as ending:  # how a command's `main` returns
            trial.outcome = Outcome(ending)
        finally:
            self._running = None
            self._unlock_databases(trial)
            if trial.outsider:
                trial.outsider.finish()

    def _unlock_databases(self, trial: Trial) -> None:
        """As the end of a process would. The change may be waiting, and the next run must start clean."""
        if self._connections and trial.outcome.error:
            traceback.clear_frames(trial.outcome.error.__traceback__)  # a half-read cursor holds a lock
        while self._connections:
            connection = self._connections.popitem()[1]
            if statements.in_transaction(connection):
                if not trial.outcome.error and getattr(connection, "autocommit", None) is not False:
                    self._unseen["the end of a SQLite transaction that was left open, and was rolled back"] = None
                with suppress(connection.Error):  # it belongs to another thread
                    connection.rollback()

    def _search(self) -> Iterator[Trial]:
        """Yields each trial for the caller to run, so that sync and async functions share one search."""
        __tracebackhide__ = True
        undisturbed, standard = yield from self._baselines()
        moments = range(1, len(undisturbed.moments) + 1)
        if self._replay is not None and self._replay not in moments:
            raise NeverFired(f"there is no moment {self._replay!r} to replay: the function has {len(moments)}")
        trials = []
        for moment in moments if self._replay is None else [self._replay]:
            trials.append((yield from self._attempt(moment, standard)))
        made = [trial for trial in trials if trial.outsider and not trial.outsider.error]
        if not made:
            raise NeverFired(f"{self._name} failed at every moment, so nothing was shown")
        if losing := [trial for trial in made if trial.fault]:
            first, reproduced = losing[0], []
            for _ in range(_REPEATS if self._replay is None else 0):
                reproduced.append(bool((yield from self._attempt(first.moment, standard)).fault))
            windows = windows_in(made, self._change)
            expected = [] if self._invariant else standard.orders
            text = report.race(self._folder.path, self._name, len(made), windows, first, expected, reproduced)
            raise RaceFound(text + report.unseen(self._unseen, "\n\n  The"), windows) from first.outcome.error
        refused = sum(map(standard.is_refusal, made))
        self._found = Exploration(
            tuple(undisturbed.operations), len(made), refused, len(trials) - len(made), tuple(self._unseen)
        )

    def _baselines(self) -> Generator[Trial, None, tuple[Trial, Standard]]:
        """Learn what the function does alone, and how it ends when the change does not overlap it."""
        __tracebackhide__ = True
        alone = []
        for _ in range(2):  # the first may fill caches; the two together show whether the outcome is repeatable
            self._reset()
            alone.append((yield from self._perform(Trial(self._change))))
            if error := alone[-1].outcome.error:
                error.add_note("The explorer had not injected anything yet: the function fails by itself.")
                raise error
        if not alone[1].operations:
            text = f"the function touched nothing in {self._folder.path}, so {self._name} was never injected"
            raise NeverFired(text + report.unseen(self._unseen, ". The"))
        if not self._invariant and not alone[0].ends_like(alone[1]):
            raise Misuse(report.unrepeatable(self._folder.path, *alone))
        self._make_change()
        after = alone[1]
        after.contents = self._read()
        self._reset()
        if failure := self._make_change():
            raise failure
        change_alone = self._read()
        before = yield from self._perform(Trial(self._change))
        standard = Standard([before, after], change_alone, self._invariant, self._refusals)
        if self._invariant and (fault := standard.fault(before)):
            raise Misuse(f"{fault} even when {self._name} comes before the function starts, which is no race")
        return after, standard

    def _attempt(self, moment: int | None, standard: Standard) -> Generator[Trial, None, Trial]:
        __tracebackhide__ = True
        self._reset()
        trial = yield from self._perform(Trial(self._change, moment))
        if not trial.outsider:
            raise NeverFired(
                f"moment {moment} never came: the function makes fewer operations on some runs than on others. "
                "Reset what it remembers with setup="
            )
        trial.fault = "" if trial.outsider.error else standard.fault(trial)
        # Only a loss is reported, and a folder per run adds up. Equal ones share their bytes.
        trial.contents = {path: self._shared(path, entry) for path, entry in trial.contents.items() if trial.fault}
        return trial

    def _shared(self, path: str, entry: FolderEntry) -> FolderEntry:
        return self._initial[path] if self._initial.get(path) == entry else entry

    def _perform(self, trial: Trial) -> Generator[Trial, None, Trial]:
        yield trial
        trial.summary = type(trial.outcome.error), summarize(trial.outcome.result)
        trial.contents = self._read()
        return trial

    def _read(self) -> Contents:
        return self._folder.read() | self._servers.read()

    def _restore(self) -> None:
        self._folder.restore(self._initial)
        self._servers.restore()

    def _reset(self) -> None:
        self._restore()
        if self._setup:
            self._setup()

    def _make_change(self) -> BaseException | None:
        outsider = Outsider(self._change)
        outsider.finish()
        return outsider.error
