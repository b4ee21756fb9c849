"""Answer one run of a hook. The agents take a crash or a timeout for a pass, so either comes out as a refusal."""

from __future__ import annotations

import json
import os
import sys
from typing import TYPE_CHECKING

from stateguard import Misuse, Refusal, StateguardError
from stateguard.adapter import TELL_THE_USER, home, unverified, visible
from stateguard_adapters.hooks.agents import Event, agent_named, agent_names, last_run

if TYPE_CHECKING:
    from stateguard_adapters.workspace.watching.watcher import Watcher

#: In place of an agent, for the shell line that Claude Code's prefix hands over.
APPROVED = "claude-code --approved"
#: Stops the call in every agent, with stderr as the reason.
BLOCK = 2
_WARN = 1
_MOST_CHARACTERS = 4000
_SECONDS = 50  # Gemini CLI waits for 60


def answer(agent: str, data: bytes, watcher: Watcher | None = None) -> int:
    """Handle a payload, print the agent's answer, and return the exit status. Only the watcher passes `watcher`."""
    if agent == APPROVED:
        return _answer_approved(data, watcher)
    try:
        event = _event(agent_named(agent), _parsed(data))
    except Misuse as error:
        print(_trouble("this call", error), file=sys.stderr)
        return BLOCK
    return _answer_event(event, watcher) if event else 0


def _event(kind: type[Event], payload: dict[str, object]) -> Event | None:
    """The payload in its agent's dialect. None if it is nothing that this hook acts on."""
    if kind.is_from_another_agent(payload):
        print("{}")
        return None
    last_run.mark(kind.agent)
    if (name := str(payload["hook_event_name"])) in kind.phases:
        return kind(payload)
    if any(agent_named(other).phases.get(name) == "before" for other in agent_names()):
        raise Misuse(f"`stateguard hook {kind.agent}` was given another agent's event; install it again")
    return None


def _answer_event(event: Event, watcher: Watcher | None) -> int:
    try:
        if any(note := _handle(event, watcher)):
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
            reason = _trouble(event.tool, error)
            print(event.printed({**event.denial(reason), "systemMessage": reason}))
    return 0


def _handle(event: Event, watcher: Watcher | None) -> tuple[str, str]:
    """Do the event's work, and return what the model and the person are to be told. A turn needs few imports."""
    if event.phase == "turn":
        from stateguard_adapters.hooks.flow.turns import end_turn

        end_turn(event)
        return "", ""
    from stateguard_adapters.hooks.flow.handling import handle_call

    return handle_call(event, watcher)


def _answer_approved(line: bytes, watcher: Watcher | None) -> int:
    """Verify the shell line that Claude Code is about to run."""
    from stateguard_adapters.hooks.flow.approvals import REFUSED, verify_approved

    try:
        verify_approved(os.environ.get("CLAUDE_CODE_SESSION_ID", ""), line.decode(errors="replace"), watcher)
    except Exception as error:
        print(error if isinstance(error, Refusal) and error.wording else _trouble(REFUSED, error), file=sys.stderr)
        return BLOCK
    return 0


def _trouble(tool: str, error: Exception) -> str:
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
    """Say what went wrong, and what the person can do about it."""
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
    else:  # Windows has no alarm, so a thread sends another signal
        import threading

        signal.signal(signal.SIGINT, give_up)
        timer = threading.Timer(_SECONDS, signal.raise_signal, [signal.SIGINT])
        timer.daemon = True
        timer.start()
