"""A call of a tool, a prompt or a resource: held to the pins, then put to the guard of the state."""

from __future__ import annotations

import contextlib
from concurrent.futures import Future
from functools import partial

from stateguard import Unverifiable
from stateguard.adapter import ordered_time, refused, submit
from stateguard_adapters.mcp.pins.entries import PROMPTS, TEMPLATES, TOOLS
from stateguard_adapters.mcp.pins.profile import APPS
from stateguard_adapters.mcp.session.audience import is_marked_read_only, is_the_models, tool_of, uncached
from stateguard_adapters.mcp.session.context import Context
from stateguard_adapters.mcp.session.exchange import Exchange
from stateguard_adapters.mcp.session.open_call import OpenCall, ReplayAsk
from stateguard_adapters.mcp.session.settling import ended
from stateguard_adapters.mcp.state_seam import Request, StateGuard
from stateguard_adapters.mcp.wire.messages import Ask, Message
from stateguard_adapters.mcp.wire.tasks import task_of

CALLS = {"tools/call": (TOOLS, "name"), "prompts/get": (PROMPTS, "name"), "resources/read": (TEMPLATES, "uri")}
# How a call was brought to its end is no part of what it read or wrote.
_ROUND_PARAMS = frozenset(["inputResponses", "requestState", "task"])


class Call(Exchange):
    def __init__(self, context: Context, request: Message, ask: Ask) -> None:
        super().__init__(context, request)
        self._arrived = 0.0  # taking it costs a write to a file, so a call that records nothing goes without
        self._caller = context.caller(request, ask)
        self._replay = ReplayAsk(self._caller.ask, self._manifest)
        self._kind, self._field = CALLS[request.method or ""]
        self._key = request.params.get(self._field)
        #: The writes that had been answered, but not yet recorded, when the request came; and when its response did.
        self._before_request = context.settling.pending()
        self._before_response: tuple[Future[float], ...] | None = None
        #: The check of the manifest, if the call went to the server ahead of it.
        self._verifying: Future[None] | None = None
        self._open: list[OpenCall] = []  # whoever pops it ends it
        self._asks = self._cancelled = False
        try:
            self.admit_blocks = not self._admit_at_once()
        except Exception:  # `admit` meets the same fault, and refuses
            self.admit_blocks = True
        if self.admit_blocks:
            self._arrived = ordered_time()

    def admit(self) -> Message | None:
        refusal = super().admit()
        for call in self._open[:1]:
            if call.admitted.arguments is not None:
                params = {**self.request.params, "arguments": call.admitted.arguments}
                self.request = self.request.edited({**self.request.data, "params": params})
        return refusal

    def finish_waits_for_server(self) -> bool:
        self._before_response = self._context.settling.pending()
        return self._asks or bool(self._before_response) or not (self._verifying is None or self._verifying.done())

    def finish(self, response: Message) -> Message:
        if self._verifying and isinstance(objection := self._verifying.exception(), Exception):
            self.cancel()
            return self._refusal(objection) or response
        if not self._open or (call := self._take()) is None:
            return response
        if task := task_of(response.data):
            self._context.tasks.add(task, call)
            return response
        settling = self._context.settling
        # A call that waits for these counts as arriving when they end, and its sender had not seen this response.
        with contextlib.suppress(Unverifiable):
            earlier = settling.pending() if self._before_response is None else self._before_response
            ended(earlier, self._context.server.timeout)
        call.record(response.data)
        shown = call.admitted.amended(response.data)
        return response.edited(uncached(shown) if self._kind is TEMPLATES and self._context.server.enforcing else shown)

    def cancel(self) -> None:
        self._cancelled = True
        if call := self._take():
            submit(call.record, None)

    def _admit_at_once(self) -> bool:
        """Let the call through here and now if that needs no list, lock or replay. A change of thread costs more."""
        state, key = self._context.state, self._key
        if state is None or self._kind is not TOOLS or not isinstance(key, str) or self._before_request:
            return False
        if not self._manifest.cleared(TOOLS, key, self._caller) or _is_ambiguous(request := self._for_state()):
            return False
        if not state.concerns(request) or not self._is_the_models(request):
            return True
        if not state.is_quick(request):
            return False
        self._begin(state, request._replace(arrived=ordered_time()))
        return True

    def _admit(self) -> None:
        context, kind, key = self._context, self._kind, self._key
        if not isinstance(key, str):
            raise Unverifiable(f"its '{self._field}' is not a string", code="bad_arguments")
        if not context.introduced.is_set():
            context.introduced.wait(context.server.timeout)
        try:
            if context.server.overlap_reads and kind is TOOLS and self._manifest.matched_last(key, self._caller):
                self._admit_while_verifying(key)
            else:
                if kind is not TEMPLATES or context.server.pins().record.get(TEMPLATES.name):
                    self._manifest.verify(kind, key, self._caller)
                self._put_to_state()
            if self._cancelled:
                raise refused(key, "it was cancelled", code="cancelled")
        except Exception:
            self._abandon()
            raise

    def _admit_while_verifying(self, name: str) -> None:
        """A plain read goes to the server at once. Any other call waits, and only its replays go ahead."""
        state, request = self._context.open_state(), self._for_state()
        goes_ahead = is_marked_read_only(request) and state.concerns(request) and state.is_quick(request)
        verifying = submit(partial(self._manifest.verify, TOOLS, name, self._caller, has_run=goes_ahead))
        if goes_ahead:
            self._verifying, self.finish_blocks = verifying, True
            return self._put_to_state()
        self._replay.verifying = verifying
        try:
            self._put_to_state()
        except Exception:
            verifying.result()
            if self._manifest.tools() == request.tools:
                raise
        verifying.result()
        self._replay.verifying = None
        if self._manifest.tools() != request.tools:  # the verdict rested on the tools as they were
            self._abandon()
            self._put_to_state()
        return None

    def _put_to_state(self) -> None:
        context = self._context
        if self._before_request:  # the client had their answers, so to the ledger it must not look parallel to them
            self._arrived = max(self._arrived, ended(self._before_request, context.server.timeout))
        if self._kind is PROMPTS or self._cancelled:
            return
        request = self._for_state()
        if self._kind is TOOLS and _is_ambiguous(request):
            raise Unverifiable("its arguments must be an object, with names in the declared case", code="bad_arguments")
        state = context.state or context.open_state()
        if self._is_the_models(request) and state.concerns(request):
            self._begin(state, request)

    def _begin(self, state: StateGuard, request: Request) -> None:
        if (admitted := state.begin(request)) is None:
            return
        self.finish_blocks, self._asks = True, admitted.asks
        title = f"a {request.method} of {self._context.server.name}"
        self._open.append(OpenCall(admitted, title, read_only=is_marked_read_only(request)))

    def _for_state(self) -> Request:
        manifest, params = self._manifest, self.request.params
        if not _ROUND_PARAMS.isdisjoint(params):
            params = {name: value for name, value in params.items() if name not in _ROUND_PARAMS}
        method = self.request.method or ""
        return Request(method, params, self._arrived, self._replay, manifest.tools(), manifest.server_info)

    def _is_the_models(self, request: Request) -> bool:
        return is_the_models(request, client_has_apps=APPS in self._caller.profile.capabilities)

    def _take(self) -> OpenCall | None:
        try:
            return self._open.pop()
        except IndexError:
            return None

    def _abandon(self) -> None:
        if call := self._take():
            call.abandon()


def _is_ambiguous(call: Request) -> bool:
    """Whether a server that ignores case could take one argument for another, which the rules then miss."""
    arguments = call.params.get("arguments")
    if not isinstance(arguments, dict):
        return arguments is not None
    schema = tool_of(call).get("inputSchema")
    declared = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(declared, dict) or arguments.keys() <= declared.keys():
        return False
    folded = {name.casefold() for name in declared}
    return any(name not in declared and name.casefold() in folded for name in arguments)
