"""What happens between two replies of the model."""

from __future__ import annotations

import os

from stateguard.adapter import default_store_url, open_store
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow.approvals import discard_notes
from stateguard_adapters.hooks.flow.session import Session


def end_turn(event: Event) -> None:
    """Mark that the model has seen all results so far, and tidy up after the calls of its last reply."""
    session = Session(open_store(default_store_url()), event.scope)
    session.put({"turn": os.urandom(8).hex()})
    if written := session.get("written"):  # most turns have none, and are spared these imports
        from stateguard_adapters.hooks.flow.formatters import absorb_formatting
        from stateguard_adapters.hooks.flow.handling import guard_for

        session.put({"written": None})
        absorb_formatting(guard_for(event), written)
    if event.has_shell_prefix:
        discard_notes(event.scope)
