"""Serve one client on standard input and output."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from queue import Empty, SimpleQueue

from stateguard import Unverifiable
from stateguard.adapter import submit
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.stdio.pipes import Oversized, read_lines, write_line
from stateguard_adapters.mcp.stdio.relay import Relay
from stateguard_adapters.mcp.stdio.signals import stop_signals
from stateguard_adapters.mcp.wire.messages import BadMessage, Message, from_client, guess_id, too_large
from stateguard_adapters.mcp.wire.upstream import Upstream

_CHORE_SECONDS = 0.5
_LINGER_SECONDS = 0.3
_DRAIN_SECONDS = 5.0
_INPUT_ENDED, _OUTPUT_ENDED, _SERVER_ENDED = -1, -2, -3


def serve(session: Session, upstream: Upstream) -> int:
    """Relay until either side ends, then end the other. Call it on the main thread; returns the exit status."""
    endings = SimpleQueue[int]()  # safe to use in a signal handler
    output, writing = os.dup(1), threading.Lock()
    os.dup2(2, 1)  # a stray print must not reach the client

    def to_client(message: Message) -> None:
        try:
            with writing:
                write_line(output, message.raw)
        except OSError:
            endings.put(_OUTPUT_ENDED)

    def read() -> None:
        try:
            for line in read_lines(0):
                try:
                    if isinstance(line, Oversized):
                        raise too_large(guess_id(line.ends))
                    relay.from_client(from_client(line))
                except BadMessage as fault:
                    to_client(fault.reply)
        finally:
            endings.put(_INPUT_ENDED)

    def do_chores() -> None:
        relay.expire()
        for notice in session.list_changes():
            to_client(notice)

    for number in stop_signals():
        signal.signal(number, lambda received, _: endings.put(received))
    relay = Relay(session, upstream, to_client)
    try:
        relay.start(lambda _: endings.put(_SERVER_ENDED))
        reader = threading.Thread(target=read, name="stateguard-client", daemon=True)
        reader.start()
        chores = None
        while True:
            try:
                ending = endings.get(timeout=_CHORE_SECONDS)
                break
            except Empty:
                if chores is None or chores.done():  # a client that has stopped reading must not hold up a signal
                    chores = submit(do_chores)
        if ending == _INPUT_ENDED:
            relay.drain(_DRAIN_SECONDS, stop=lambda: not endings.empty())
        elif ending == _SERVER_ENDED:
            reader.join(_LINGER_SECONDS)  # requests that are on their way are told why
        gone = upstream.gone
    finally:
        _close(relay)
    if gone and getattr(upstream, "status", None) != 0:
        raise Unverifiable(f"the server '{session.server.name}' {gone}")
    return 128 + ending if ending > 0 else 0


def _close(relay: Relay) -> None:
    with contextlib.suppress(TimeoutError):  # the last answers are for a client that may never read them
        submit(relay.close).result(2 * _DRAIN_SECONDS)
