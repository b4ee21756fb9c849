"""What the exchanges of one session share."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from stateguard_adapters.mcp.pins.listing import with_meta
from stateguard_adapters.mcp.pins.manifest import Caller, Manifest
from stateguard_adapters.mcp.pins.pinned_server import PinnedServer
from stateguard_adapters.mcp.pins.profile import LEGACY, Profile
from stateguard_adapters.mcp.session.open_tasks import OpenTasks
from stateguard_adapters.mcp.session.settling import Settling
from stateguard_adapters.mcp.state_seam import StateGuard
from stateguard_adapters.mcp.wire.messages import Ask, Json, Message

#: Opens a session's guard of the state, and returns it with the function that gives up its scope.
OpenState = Callable[[], tuple[StateGuard, Callable[[], None]]]


class Context:
    """Safe to use from several threads."""

    def __init__(self, server: PinnedServer, open_state: OpenState) -> None:
        self.server = server
        self.manifest = Manifest(server)
        self.settling = Settling()
        self.tasks = OpenTasks()
        #: None until the first call needs it.
        self.state: StateGuard | None = None
        #: The client as its handshake described it, if it made one.
        self.legacy: Profile | None = None
        self.subscriptions: dict[str, Message] = {}
        #: Not set while a handshake waits for its response.
        self.introduced = threading.Event()
        self.introduced.set()
        self._modern: tuple[Json, Profile] = ({}, Profile(LEGACY))
        self._open_state = open_state
        self._opening_state = threading.Lock()
        self._release_scope: Callable[[], None] = lambda: None

    def caller(self, request: Message, ask: Ask) -> Caller:
        if not (meta := request.modern_meta):
            return Caller(self.legacy or Profile(LEGACY), time.monotonic(), ask)
        if (known := self._modern)[0] != meta:
            known = self._modern = (meta, Profile.of_meta(meta))
        return Caller(known[1], time.monotonic(), with_meta(ask, meta))

    def open_state(self) -> StateGuard:
        with self._opening_state:
            if self.state is None:
                self.state, self._release_scope = self._open_state()
            return self.state

    def close(self) -> None:
        self.tasks.close()
        release, self._release_scope = self._release_scope, lambda: None
        release()
