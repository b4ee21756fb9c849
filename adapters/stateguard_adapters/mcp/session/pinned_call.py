"""A call of a server that has pins: the entry that it names must be listed now, and as it was approved."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from stateguard import Unverifiable
from stateguard.adapter import ordered_time, submit
from stateguard_adapters.mcp.pins.entries import TEMPLATES, TOOLS
from stateguard_adapters.mcp.pins.manifest import Manifest, Requester
from stateguard_adapters.mcp.pins.profile import APPS
from stateguard_adapters.mcp.session.call import Call, is_marked_read_only
from stateguard_adapters.mcp.session.exchange import Context
from stateguard_adapters.mcp.state.interface import Request
from stateguard_adapters.mcp.wire.messages import Json, Message


class PinnedCall(Call):
    """The server is asked for its list first, unless `--max-list-age` allows an earlier one."""

    def __init__(self, context: Context, request: Message, requester: Requester, manifest: Manifest) -> None:
        self._manifest = manifest
        self._requester = requester
        super().__init__(context, request, requester.ask, client_has_apps=APPS in requester.profile.capabilities)
        self._arrived = time.time()
        #: The call for the guard of the state, if there is no list, lock or replay to wait for.
        self._cleared: Request | None = None
        if (read := self._as_plain_read()) is None:
            self._arrived = ordered_time()  # this costs a write to a file, and only a write needs it
        elif manifest.is_cleared(request.params["name"], requester):
            self._cleared, self.admit_blocks = read, False  # a change of thread would cost more than the work

    def _verify(self, key: str) -> None:
        if request := self._cleared:
            self._cleared = None  # it refers back to this object
            return self._verify_state(request)
        if self._kind is not TEMPLATES or self._manifest.has_templates():
            self._manifest.verify(self._kind, key, self._requester)
        return self._verify_state(self._for_state())

    def _tools(self) -> Mapping[str, Json]:
        return self._manifest.tools()

    def _server_info(self) -> Json:
        return self._manifest.server_info

    def _as_plain_read(self) -> Request | None:
        """The call, if it is known without waiting that it needs no lock and no replay."""
        if (state := self._context.state) and self._kind is TOOLS and isinstance(self.request.params.get("name"), str):
            with contextlib.suppress(Exception):  # `admit` meets the same fault, and refuses
                if state.is_quick(request := self._for_state()) or not state.concerns(request):
                    return request
        return None


class OverlappedCall(PinnedCall):
    """With `--overlap-reads`, reads go to the server while it is asked for its list. Their responses wait for that."""

    #: The check of the manifest, while the call itself or its replays go ahead of it.
    _check: Future[None] | None = None

    def finish_waits_for_server(self) -> bool:
        return super().finish_waits_for_server() or not (self._check is None or self._check.done())

    def finish(self, response: Message) -> Message:
        if self._check and isinstance(objection := self._check.exception(), Exception):
            self.cancel()
            return self._refusal(objection) or response
        return super().finish(response)

    def _verify(self, key: str) -> None:
        if not (self.admit_blocks and self._kind is TOOLS and self._manifest.matched_last(key, self._requester)):
            return super()._verify(key)
        state, request = self._context.open_state(), self._for_state()
        goes_ahead = is_marked_read_only(request) and state.concerns(request) and state.is_quick(request)
        self._check = check = submit(partial(self._manifest.verify, TOOLS, key, self._requester, has_run=goes_ahead))
        if goes_ahead:
            self.finish_blocks = True
            return self._verify_state(request)
        try:
            self._verify_state(request)
        except Exception:
            check.result()
            if self._tools() == request.tools:
                raise
        check.result()
        self._check = None
        if self._tools() != request.tools:  # the verdict rested on the tools as they were
            self._abandon()
            self._verify_state(self._for_state())
        return None

    def _replay(self, method: str, params: Json, timeout: float) -> Json:
        response, tool = super()._replay(method, params, timeout), params.get("name")
        if self._check and (self._check.exception() or (tool and tool not in self._tools())):
            raise Unverifiable("the server's tools are not as they were approved")
        return response
