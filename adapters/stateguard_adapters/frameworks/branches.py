"""Give a history that was continued a second time a ledger of its own, as when a reply is generated again.

What the first continuation read or wrote is not in the second one's messages, and must not stand behind its writes.
A new branch starts with an empty ledger, which the checks fill from its messages, and is family with the others.

A reply goes by the id of its last call. In the store's space `scope/SCOPE`, the row `branch/REPLY` has the scope of
its branch, and `next/REPLY` names the reply that came after it first.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from stateguard import Unverifiable
from stateguard.adapter import Recent, Store, digest, off_loop, quoted
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.history import UNIQUE_LENGTH, Message

_SECONDS = 30 * 86400
#: The guard hears nothing of a reply whose calls were all rejected or only gave the run's output.
_MOST_UNHEARD = 16


class Branches:
    """Finds the branch of each reply, and asks the store only once for all the reply's calls."""

    def __init__(self) -> None:
        self._scopes: Recent[tuple[str, str], str] = Recent()
        self._queues: Recent[tuple[str, asyncio.AbstractEventLoop], asyncio.Lock] = Recent(64)

    def placed(self, frame: Frame, replies: Iterator[str]) -> Frame:
        """The frame of a call on its branch. `replies` begins with the call's own. This blocks once for each reply."""
        if len(reply := next(replies, "")) < UNIQUE_LENGTH:  # counters would make branches where there are none
            return frame
        if (scope := self._scopes.get((frame.scope, reply))) is None:
            earlier = map(_short, islice(replies, _MOST_UNHEARD))
            try:
                scope = _scope_of(frame.guard.referee.store, frame.scope, _short(reply), earlier)
            except Unverifiable:  # the call itself meets the same fault
                return frame
            self._scopes.put((frame.scope, reply), scope)
        return frame if scope == frame.scope else replace(frame, scope=scope, family=frame.family or frame.scope)

    async def aplaced(self, frame: Frame, replies: Iterator[str]) -> Frame:
        """`placed`, without blocking the event loop. The calls of a reply go on in the order in which they came."""
        reply = next(replies, "")
        place = partial(self.placed, frame, chain([reply], replies))
        async with self._queues.keep((reply, asyncio.get_running_loop()), asyncio.Lock):
            is_known = len(reply) < UNIQUE_LENGTH or self._scopes.get((frame.scope, reply))
            return place() if is_known else await off_loop(place)


def replies_in(newest_first: Iterable[Message]) -> Iterator[str]:
    """The replies that make calls, each by the id of its last."""
    return (calls[-1].id for calls, _ in newest_first if calls)


def _scope_of(store: Store, scope: str, reply: str, earlier: Iterable[str]) -> str:
    space, branch = "scope/" + quoted(scope), scope.encode()
    for previous in earlier:
        if inherited := store.get(space, f"branch/{previous}"):
            key, own = f"next/{previous}", reply.encode()
            is_the_first = store.swap(space, key, None, own, _SECONDS) or store.get(space, key) == own
            branch = inherited if is_the_first else f"{scope}/branch-{reply}".encode()
            break
    store.put(space, {f"branch/{reply}": branch}, _SECONDS)
    return branch.decode()


def _short(call_id: str) -> str:
    return digest(call_id.encode(errors="replace"))[-24:]
