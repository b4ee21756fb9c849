"""Judge the runs of a search, and find the windows in those that lose.

With no invariant, a run is right if it ends as it would had the change come wholly before the function or wholly
after it, or if the function refuses and leaves the change intact.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from stateguard.core.errors import Refusal
from stateguard.testing.exploring.folder import Contents
from stateguard.testing.exploring.trial import Trial
from stateguard.testing.findings import Outcome, Window
from stateguard.testing.mutations import Mutation
from stateguard.testing.outsider import Change
from stateguard.testing.tracing.operations import locate


class Standard(NamedTuple):
    """What a run is held to."""

    #: The runs in which the change came wholly before the function, and wholly after it.
    orders: Sequence[Trial]
    #: What the change leaves if the function does not run.
    change_alone: Contents
    invariant: Callable[[Outcome], object] | None
    refusals: type[Exception] | tuple[type[Exception], ...]

    def is_refusal(self, trial: Trial) -> bool:
        return isinstance(trial.outcome.error, (Refusal, self.refusals))

    def fault(self, trial: Trial) -> str:
        """Why a run loses; empty if it does not."""
        if self.invariant:
            return _broken(self.invariant, trial.outcome)
        if any(map(trial.ends_like, self.orders)):
            return ""
        is_intact = trial.contents in (self.change_alone, *(order.contents for order in self.orders))
        kinds = {operation.kind for operation in trial.operations}
        things = "records" if "call" in kinds else "rows" if "sql" in kinds else "files"
        if self.is_refusal(trial):
            return "" if is_intact else f"the function refuses, but has already altered the {things}"
        if trial.outcome.error:
            return f"the function raises {type(trial.outcome.error).__name__}"
        if is_intact:
            return f"the result and the {things} fit neither order of the two"
        return f"the {things} end up as neither order of the two would leave them"


def _broken(invariant: Callable[[Outcome], object], outcome: Outcome) -> str:
    try:
        verdict = invariant(outcome)
    except AssertionError as error:
        first_line = str(error).partition("\n")[0]
        return f"the invariant fails ({first_line or 'assertion'})"
    return "" if verdict is None or verdict else "the invariant fails"


def windows_in(trials: Sequence[Trial], change: Change) -> list[Window]:
    """Neighbouring moments that lose in the same way are one window."""
    return [_window(next(group), change) for fault, group in groupby(trials, lambda trial: trial.fault) if fault]


def _window(trial: Trial, change: Change) -> Window:
    assert trial.moment
    earlier, later = trial.operations[: trial.position], trial.operations[trial.position :]
    check = earlier[-1] if earlier else None
    paths = {*(check.paths if check else ())}
    if isinstance(change, Mutation):
        paths.add(locate(change.path))
    related = [each for each in later if each.kind == "launch" or paths.intersection(each.paths)]
    # One line often makes several operations, and a second look is not yet a use.
    uses = [
        each
        for each in related
        if each.kind != "stat" and (not check or each.source != check.source or each.kind in ("sql", "call"))
    ]
    acts = [each for each in related if each.kind not in ("stat", "read")]
    return Window(check, next(iter(uses or acts or related or later), None), trial.outcome, trial.moment)
