"""Serve one client on standard input and output."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from stateguard import Unverifiable
from stateguard.adapter import submit
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.stdio.pipes import read_client, write_line
from stateguard_adapters.mcp.stdio.relay import Relay
from stateguard_adapters.mcp.wire.messages import Message
from stateguard_adapters.mcp.wire.upstream import Upstream

_CHORE_SECONDS = 0.5
_LINGER_SECONDS = 0.3
_DRAIN_SECONDS = 5.0
_INPUT_ENDED, _OUTPUT_ENDED, _SERVER_ENDED = -1, -2, -3


def serve(session: Session, upstream: Upstream) -> int:
    """Relay until either side ends, then end the other. Call it on the main thread. It returns the exit status."""
    endings = SimpleQueue[int]()  # a signal's number, or which side has ended; it is safe to use in a signal handler
    for number in stop_signals():
        signal.signal(number, lambda received, _: endings.put(received))
    to_client = _client_writer(endings)
    relay = Relay(session, upstream, to_client)

    def read() -> None:
        try:
            for message in read_client(0, to_client):
                relay.from_client(message)
        finally:
            endings.put(_INPUT_ENDED)

    try:
        relay.start(lambda _: endings.put(_SERVER_ENDED))
        reader = threading.Thread(target=read, name="stateguard-client", daemon=True)
        reader.start()
        ending = _do_chores_until(endings, relay)
        if ending == _INPUT_ENDED:
            relay.drain(_DRAIN_SECONDS, stop=lambda: not endings.empty())
        elif ending == _SERVER_ENDED:
            reader.join(_LINGER_SECONDS)  # requests that are on their way are told why
        gone = upstream.gone
    finally:
        with contextlib.suppress(TimeoutError):  # the last answers are for a client that may never read them
            submit(relay.close).result(2 * _DRAIN_SECONDS)
    if gone and getattr(upstream, "status", None) != 0:
        raise Unverifiable(f"the server '{session.server.name}' {gone}")
    return 128 + ending if ending > 0 else 0


def stop_signals() -> list[signal.Signals]:
    """SIGTERM, and those of a terminal unless whoever started us ignores them, as `nohup` and a script's `&` do."""
    terminal = [getattr(signal, name) for name in ("SIGINT", "SIGHUP") if hasattr(signal, name)]
    return [signal.SIGTERM, *(number for number in terminal if signal.getsignal(number) != signal.SIG_IGN)]


def _client_writer(endings: SimpleQueue[int]) -> Callable[[Message], None]:
    """Take over standard output, so that a stray print cannot reach the client."""
    output, writing = os.dup(1), threading.Lock()
    os.dup2(2, 1)

    def write(message: Message) -> None:
        try:
            with writing:
                write_line(output, message.raw)
        except OSError:
            endings.put(_OUTPUT_ENDED)

    return write


def _do_chores_until(endings: SimpleQueue[int], relay: Relay) -> int:
    """Wait for an ending. The chores run on a worker, as a client that has stopped reading would block them."""

    def do_chores() -> None:
        relay.expire()
        relay.give_notices()

    chores = None
    while True:
        try:
            return endings.get(timeout=_CHORE_SECONDS)
        except Empty:
            if chores is None or chores.done():
                chores = submit(do_chores)
