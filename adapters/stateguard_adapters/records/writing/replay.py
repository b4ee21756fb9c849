"""Repeat reads on the guard's own account: each only once, and bounded in number and time."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable
from typing import Any

from stateguard import Unverifiable
from stateguard.adapter import submit, visible
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.replies.reply import Reply, meaning

#: Makes a call within so many seconds. It raises `Unverifiable`, with the code `timeout` if they run out.
Ask = Callable[[ParsedCall, float], Reply]
#: By the key of each read, its reply or why there is none.
Answers = dict[str, Reply | Unverifiable]

DEFAULT_SECONDS = 10.0
_MOST_AT_ONCE = 8
#: A read that takes less is not worth a thread.
_QUICK_SECONDS = 0.003
_RATE_LIMITED = re.compile(r"(?i)\b429\b|rate.?limit|too many requests")
_WAIT = re.compile(r"(?i)(?:retry|again)[\s_-]*(?:after|in)\W{0,4}((?:\d+(?:\.\d+)?\s*[a-z]*\s*){1,3})")
_UNIT_SECONDS = (("ms", 0.001), ("milli", 0.001), ("m", 60.0), ("h", 3600.0), ("d", 86400.0), ("", 1.0))


class Replays:
    """The reads made for one call."""

    def __init__(self, ask: Ask, seconds: float | None) -> None:
        self._ask = ask
        self._is_set = seconds is not None
        self._seconds = seconds or DEFAULT_SECONDS
        self._are_quick = False
        self.count = 0

    def expect(self, seconds: float) -> None:
        """Prepare for reads of which the slowest took this long for the agent."""
        self._are_quick = 0 < seconds < _QUICK_SECONDS
        if not self._is_set:
            self._seconds = max(self._seconds, 3 * seconds)

    def together(self, reads: Iterable[ParsedCall]) -> Answers:
        """Quick reads are made one after another, for as long as they prove quick, and all others at once."""
        waiting, answers = list({read.key: read for read in reads}.values()), {}
        while waiting and (self._are_quick or len(waiting) == 1):
            read, started = waiting.pop(0), time.monotonic()
            answers[read.key] = self._answer(read, started + self._seconds)
            self._are_quick &= time.monotonic() - started < _QUICK_SECONDS
        return answers | self._at_once(waiting) if waiting else answers

    def now(self, read: ParsedCall) -> Reply:
        """The reply to one read. Raises `Unverifiable` if there is none."""
        return self._patiently(read, time.monotonic() + self._seconds)

    def _at_once(self, reads: list[ParsedCall]) -> Answers:
        deadline, waiting, answers = time.monotonic() + self._seconds, iter(reads), {}

        def work() -> None:
            for read in waiting:  # each read goes to whichever thread is free first
                answers[read.key] = self._answer(read, deadline)

        helpers = [submit(work) for _ in range(min(len(reads), _MOST_AT_ONCE) - 1)]
        work()
        for helper in helpers:
            helper.result()
        # Some servers fail under parallel calls, so each that failed is tried again by itself.
        deadline = time.monotonic() + self._seconds
        for read in reads:
            if _has_failed(read, answers[read.key]) and time.monotonic() < deadline:
                answers[read.key] = self._answer(read, deadline)
        return answers

    def _answer(self, read: ParsedCall, deadline: float) -> Reply | Unverifiable:
        try:
            return self._patiently(read, deadline)
        except Unverifiable as error:
            return error

    def _patiently(self, read: ParsedCall, deadline: float) -> Reply:
        """A server that limits its rate is asked once more, if it says when and there is time for that."""
        try:
            reply = self._send(read, deadline - time.monotonic())
        except Unverifiable as error:
            if not _wait(error.retry_after, deadline):
                raise
        else:
            if not _wait(_wait_asked_for(reply.trouble or ""), deadline):
                return reply
        return self._send(read, deadline - time.monotonic())

    def _send(self, read: ParsedCall, seconds: float) -> Reply:
        tool = visible(read.tool)
        if (kind := kind_of(read)).role != "read":
            raise Unverifiable(f"{tool} cannot be repeated: {kind.why or 'it is not known to be read-only'}")
        try:
            if seconds <= 0:
                raise Unverifiable("no time was left", code="timeout")
            self.count += 1
            return self._ask(read, seconds)
        except Unverifiable as error:
            cause = f"timed out after {self._seconds:.3g} s" if error.code == "timeout" else f"failed: {error}"
            failure = Unverifiable(f"repeating {tool} {cause}", code=error.code)
            failure.retry_after = error.retry_after
            raise failure from error


def shown_by(read: ParsedCall, answer: Reply | Unverifiable, *, may_be_absent: bool, may_quote: bool = True) -> Any:
    """The tree of a replay, or None if it finds nothing. Raises `Unverifiable` if it has failed.

    Many servers do not say why a read fails. With `may_be_absent`, such a failure counts as finding nothing.
    """
    if isinstance(answer, Unverifiable):
        raise answer
    if (error := answer.trouble) is None:
        return read.catalog.tree_of(read.tool, answer.body)
    if (cause := meaning(error, read.arguments)) == "absent" or (cause == "unclear" and may_be_absent):
        return None
    quote = f" with: {visible(error).rstrip('.')}" if may_quote else ""
    raise Unverifiable(f"repeating {visible(read.tool)} failed{quote}")


def _has_failed(read: ParsedCall, answer: Reply | Unverifiable) -> bool:
    if isinstance(answer, Unverifiable):
        return answer.retry_after is None
    return answer.trouble is not None and meaning(answer.trouble, read.arguments) != "absent"


def _wait(seconds: float | None, deadline: float) -> bool:
    """Wait so long, if there is time for that."""
    if seconds is None or time.monotonic() + seconds >= deadline:
        return False
    time.sleep(seconds)
    return True


def _wait_asked_for(error: str) -> float | None:
    """The seconds in words such as "retry in 1m30s"."""
    if not (_RATE_LIMITED.search(error) and (wait := _WAIT.search(error))):
        return None
    parts = re.findall(r"(\d+(?:\.\d+)?)\s*([a-z]*)", wait[1].lower())
    return sum(
        float(count) * next(seconds for start, seconds in _UNIT_SECONDS if unit.startswith(start))
        for count, unit in parts
    )
