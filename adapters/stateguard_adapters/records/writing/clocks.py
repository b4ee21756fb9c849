"""Find out by one more replay which of the values that differ move by themselves."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import cast

from stateguard import Unverifiable
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.judging.comparison import BUSY, Comparison
from stateguard_adapters.records.judging.judge import Finding, Verdict
from stateguard_adapters.records.judging.moving import clock_name, may_be_a_clock
from stateguard_adapters.records.replies.trees import At, differences
from stateguard_adapters.records.values import number, tells_the_time
from stateguard_adapters.records.writing.checks import shown_by
from stateguard_adapters.records.writing.replay import Replays

#: By the key of a read, the places that differ between two of its replays.
Moved = dict[str, set[At]]
#: For each tool, the names of the times and tokens that have been seen to move.
Clocks = dict[str, set[str]]

_MOST_CLOCKS = 64


def find_moved(
    verdict: Verdict, comparisons: Sequence[Comparison], replays: Replays, looked: float, *, is_a_retry: bool
) -> Moved:
    """Repeat the reads in which something may be a clock; and on a retry, all that would refuse it again."""
    doubtful = [finding for finding in (*verdict.against, *verdict.noted) if may_be_a_clock(finding.difference)]
    numbers = sum(number(finding.difference.texts[1]) is not None for finding in (*verdict.against, *verdict.settled))
    doubtful += verdict.against if is_a_retry or numbers >= BUSY else []
    if not doubtful:
        return {}
    moved = _repeat(doubtful, comparisons, replays)
    tells_only_the_time = all(tells_the_time(finding.difference.texts[1], looked) for finding in verdict.against)
    if tells_only_the_time and not all(_has_moved(finding, moved) for finding in verdict.against):
        time.sleep(1.1 - time.time() % 1)  # a clock that shows whole seconds has to be given time to move
        moved = _repeat(doubtful, comparisons, replays)
    return moved


def learn(clocks: Clocks, verdict: Verdict, moved: Moved) -> Iterator[Finding]:
    """Add the clocks among what has moved, and yield each that is new."""
    for finding in (*verdict.against, *verdict.noted):
        if _has_moved(finding, moved) and may_be_a_clock(finding.difference):
            known, name = clocks.setdefault(finding.read.tool, set()), clock_name(finding.difference)
            if name not in known and len(known) < _MOST_CLOCKS:
                known.add(name)
                yield finding


def _has_moved(finding: Finding, moved: Moved) -> bool:
    return finding.difference.new_at in moved.get(finding.read.key, ())


def _repeat(findings: list[Finding], comparisons: Sequence[Comparison], replays: Replays) -> Moved:
    answers, moved = replays.together(finding.read for finding in findings), {}
    for comparison in comparisons:
        if (read := comparison.source.call).key in answers:
            with contextlib.suppress(Unverifiable):
                again = shown_by(cast(Catalog, read.catalog), read, answers, None, may_be_absent=True)
                moved[read.key] = {difference.old_at for difference in differences(comparison.new, again)}
    return moved
