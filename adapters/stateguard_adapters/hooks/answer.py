"""Answer one run of a hook. The agents take a crash or a timeout for a pass, so either comes out as a refusal."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stateguard import Misuse, Refusal, StateguardError
from stateguard.adapter import TELL_THE_USER, home, unverified, visible
from stateguard_adapters.hooks.agents import AGENTS, Event, last_run

if TYPE_CHECKING:
    from stateguard.tools import ToolGuard
    from stateguard_adapters.workspace.history.scan import Watch

#: In place of an agent, for the shell line that Claude Code's prefix hands over.
APPROVED = "claude-code --approved"
#: Stops the call in every agent, with stderr as the reason.
BLOCK = 2
_WARN = 1
_MOST_CHARACTERS = 4000
_SECONDS = 50  # Gemini CLI waits for 60


def answer(agent: str, data: bytes, watch: Watch | None = None) -> int:
    """Handle a payload, print the agent's answer, and return the exit status. `watch` is given inside the watcher."""
    if agent == APPROVED:
        return _answer_approved(data, watch)
    try:
        payload = _parsed(data)
        if AGENTS[agent].is_from_another_agent(payload):
            print("{}")
            return 0
        last_run.mark(agent)
        if payload.get("hook_event_name") not in AGENTS[agent].phases and not _is_foreign(payload):
            return 0
        event = AGENTS[agent](payload)
        if event.phase is None:
            raise Misuse(f"`stateguard hook {agent}` was given another agent's event; install it again")
    except Misuse as error:
        print(trouble("this call", error), file=sys.stderr)
        return BLOCK
    try:
        if any(note := _handle(event, watch)):
            print(event.printed(event.note(*note)))
        elif event.silence:
            print(event.silence)
    except Exception as error:
        if event.phase != "before":
            print(f"stateguard could not record this step: {_cause(error)}", file=sys.stderr)
            return _WARN
        if isinstance(error, Refusal) and error.wording and error.code != "store_unavailable":
            print(event.printed(event.denial(_shortened(str(error)))))
        else:
            reason = trouble(event.tool, error)
            print(event.printed({**event.denial(reason), "systemMessage": reason}))
    return 0


def _answer_approved(line: bytes, watch: Watch | None) -> int:
    """Verify the shell line that Claude Code is about to run."""
    from stateguard_adapters.hooks.flow.approvals import REFUSED, verify_approved

    def keep_again(note: Mapping[str, Any]) -> None:
        from stateguard_adapters.hooks.flow.handling import keep_after_approval

        keep_after_approval(note, watch)

    try:
        session = os.environ.get("CLAUDE_CODE_SESSION_ID", "")
        verify_approved(session, line.decode(errors="replace"), keep_again, always=watch is not None)
    except Exception as error:
        print(error if isinstance(error, Refusal) and error.wording else trouble(REFUSED, error), file=sys.stderr)
        return BLOCK
    return 0


def trouble(tool: str, error: Exception) -> str:
    """The refusal for a call that could not be checked."""
    if isinstance(error, Refusal) and error.wording:
        return str(error.wording._replace(reason=_cause(error), advice=TELL_THE_USER))
    return str(unverified(tool, _cause(error), advice=TELL_THE_USER))


def _shortened(refusal: str) -> str:
    """The agents cut a long answer, and would cut off the reads to make. Those left out are named the next time."""
    body, gap, advice = refusal.rpartition("\n\n")
    if len(body) > _MOST_CHARACTERS:
        body = body[:_MOST_CHARACTERS].rpartition("\n")[0] + "\n..."
    last_order = max(advice.rfind(start, 0, _MOST_CHARACTERS) for start in (". Call ", ". Run "))
    if len(advice) > _MOST_CHARACTERS and last_order > 0:
        advice = f"{advice[:last_order]}. There are more files to read after these. {advice.rpartition('. ')[2]}"
    return body + gap + advice


def _cause(error: Exception) -> str:
    said = error.wording.reason if isinstance(error, Refusal) and error.wording else str(error)
    text = visible(said, lines=True).rstrip(".")
    if isinstance(error, StateguardError):
        if text.startswith("rules file"):
            return f"{text}. To go on, correct that file or remove it."
        if text.startswith("store ") or getattr(error, "code", "") == "store_unavailable":
            return f"{text}. To go on, make {visible(home())} writable, or delete a damaged state.db in it."
        return text if text.endswith("?") else text + "."
    way_out = "If it happens again, `stateguard hook uninstall AGENT` takes the hook out"
    return f"internal error, {type(error).__name__}: {text}. {way_out}."


def _parsed(data: bytes) -> dict[str, object]:
    try:
        payload = json.loads(data.decode(errors="surrogateescape").lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise Misuse(f"the hook's input is not JSON ({error})") from None
    if not isinstance(payload, dict) or not isinstance(payload.get("hook_event_name"), str):
        raise Misuse("the hook's input is not an object with a 'hook_event_name'")
    return payload


def _is_foreign(payload: dict[str, object]) -> bool:
    return any(kind.phases.get(str(payload["hook_event_name"])) == "before" for kind in AGENTS.values())


def set_deadline() -> None:
    """Make a check that hangs raise an error before the agent stops waiting."""
    if TYPE_CHECKING:
        import signal
    else:
        import _signal as signal  # loaded already, while `signal` would build three enums

    def give_up(*_: object) -> None:
        raise Misuse(f"checking took more than {_SECONDS} s")

    if hasattr(signal, "alarm"):
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(_SECONDS)


def _handle(event: Event, watch: Watch | None) -> tuple[str, str]:
    """Returns what the model and the person are to be told."""
    if event.phase != "turn":
        from stateguard_adapters.hooks.flow.handling import guard_call

        return guard_call(event, watch)
    from stateguard.adapter import default_store_url, open_store
    from stateguard_adapters.hooks.flow.formatters import absorb_formatting
    from stateguard_adapters.hooks.flow.session import Session

    def guard() -> ToolGuard:  # most turns need none, and are spared its imports
        from stateguard_adapters.hooks.flow.handling import guard_for

        return guard_for(event)

    session = Session(open_store(default_store_url()), event.scope)
    session.next_turn()
    absorb_formatting(session, guard)
    if event.agent == "claude-code":
        from stateguard_adapters.hooks.flow.approvals import discard_notes

        discard_notes(event.scope)
    return "", ""
